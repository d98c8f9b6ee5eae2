from math import ceil

WRONG = [
    ("15.1", lambda m, k, n, rows: m + k + n, "loaded first"),
    ("15.1", lambda m, k, n, rows: rows + m + n, "skew"),
    ("15.1", lambda m, k, n, rows: rows + m + k + n + 1, "count from 0"),
    ("15.2", lambda m, k, n, r, c: (m * k, k * n, m * n), "each fold fetches"),
    ("15.2", lambda m, k, n, r, c: (m * k * (n // c), k * n * (m // r), m * n), "round up"),
    ("15.2", lambda m, k, n, r, c: (m * k * ceil(n / r), k * n * ceil(m / c), m * n), "the rows"),
    ("15.2", lambda m, k, n, r, c: (m * k * ceil(n / c), k * n, m * n * ceil(k / r)), "weight-"),
    ("15.3", lambda weight, x, total, spare: (x, total + weight * x, 0), "travel together"),
    ("15.3", lambda weight, x, total, spare: (x, spare, total + weight * x), "flipped"),
    ("15.3", lambda weight, x, total, spare: (spare, weight * x, x), "sum that arrives"),
    ("15.3", lambda weight, x, total, spare: total + weight * x, "three numbers"),
]
