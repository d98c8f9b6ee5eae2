"""Pictures, a file for each subject. `gauges`, `chip`, `strips` and `timeline` are shared parts."""

# The classes that each file draws, with a function such as `draw_multi_plan`. They go by name so
# that drawing a plan need not load the verifier or ONNX.
DRAWN_IN = {
    "accounts": ["Energy", "EnergyPrices", "Roofline"],
    "alternatives": ["Curve", "Difference", "Rivals"],
    "comparisons": ["Comparison"],
    "layers": ["ConvParams"],
    "layouts": ["Layout", "Tiled"],
    "measurements": ["Calibration"],
    "multi_plans": ["MultiPlan", "MultiRun"],
    "networks": ["CompiledNetwork", "LayerPlan", "Network", "NetworkPlan", "NetworkRun"],
    "plans": ["Plan"],
    "rewriting": ["Rewritten"],
    "runs": ["Run", "Trace", "TrainingStep"],
    "tile_runs": ["Puzzle", "TileRun"],
    "verdicts": ["Products", "Verdict"],
}
