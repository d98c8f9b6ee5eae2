/* A fused 1-D int8 convolution of one batch item, over version 2 of convlab's case format, in raw
 * files. It takes scales by channel, a bias, a clamp, operands that are views, and a stale out. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static double setting(const char *wanted, int index) {
    char word[64];
    double value;
    FILE *file = fopen("params.txt", "r");
    while (fscanf(file, "%63s", word) == 1 && strcmp(word, wanted)) {}
    for (int i = 0; i <= index; i++)
        if (fscanf(file, "%lf", &value) != 1) exit(2);
    fclose(file);
    return value;
}

static int whole(const char *wanted, int index) { return (int)setting(wanted, index); }

static void *load(const char *name) {
    FILE *file = fopen(name, "rb");
    if (!file || fseek(file, 0, SEEK_END)) exit(2);
    size_t size = ftell(file);
    void *bytes = malloc(size + 1);
    rewind(file);
    if (fread(bytes, 1, size, file) != size) exit(2);
    fclose(file);
    return bytes;
}

int main(int argc, char **argv) {
    if (argc != 2 || chdir(argv[1])) return 2;
    int ins = whole("in_channels", 0), outs = whole("out_channels", 0), pad = whole("input_padding", 0);
    int field = whole("field", 0), taps = whole("kernel", 0), length = whole("output_field", 0);
    int x_zero = whole("x_zero_point", 0), y_zero = whole("y_zero_point", 0);
    int x_channel = whole("x_strides", 1), x_place = whole("x_strides", 2);
    int w_out = whole("w_strides", 1), w_in = whole("w_strides", 2), w_tap = whole("w_strides", 3);
    uint8_t *x = (uint8_t *)load("x.bin") + whole("x_offset", 0), *y = load("out.bin");
    int8_t *w = (int8_t *)load("w.bin") + whole("w_offset", 0);
    int32_t *bias = (int32_t *)load("bias.bin") + whole("bias_offset", 0);
    double y_scale = setting("y_scale", 0);
    double low = fmax(rint(setting("activation", 0) / y_scale) + y_zero, 0);
    double high = fmin(rint(setting("activation", 1) / y_scale) + y_zero, 255);
    int fill = x_zero;
#ifdef PADS_WITH_0
    fill = 0;
#endif
    for (int o = 0; o < outs; o++) {
        int w_zero = whole("w_zero_point", o), own_bias = bias[o * whole("bias_strides", 0)];
        double multiplier = setting("x_scale", 0) * setting("w_scale", o) / y_scale;
        for (int place = 0; place < length; place++) {
            int32_t sum = own_bias;
            for (int c = 0; c < ins; c++)
                for (int k = 0; k < taps; k++) {
                    int at = place + k - pad;
                    int value = at < 0 || at >= field ? fill : x[c * x_channel + at * x_place];
                    sum += (value - x_zero) * (w[o * w_out + c * w_in + k * w_tap] - w_zero);
                }
            y[o * length + place] = fmin(fmax(rint(sum * multiplier) + y_zero, low), high);
        }
    }
    FILE *file = fopen("y.bin", "wb");
    fwrite(y, 1, (size_t)outs * length, file);
    return fclose(file);
}
