/* A 2-D forward convolution over convlab's case format, in raw float files.
 * Build with -DLAST for channels last, and with one of the other flags for a fault. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void setting(const char *wanted, int *values, int count) {
    char word[64];
    FILE *file = fopen("params.txt", "r");
    while (fscanf(file, "%63s", word) == 1 && strcmp(word, wanted)) {}
    for (int i = 0; i < count; i++)
        if (fscanf(file, "%d", &values[i]) != 1) exit(2);
    fclose(file);
}

static float *load(const char *name, size_t count) {
    float *values = malloc(4 * count + 1);
    FILE *file = fopen(name, "rb");
    if (!file || fread(values, 4, count, file) != count) exit(2);
    fclose(file);
    return values;
}

#ifdef LAST
#define AT(outer, c, channels, y, height, x, width) \
    ((((size_t)(outer) * height + y) * width + x) * channels + c)
#else
#define AT(outer, c, channels, y, height, x, width) \
    ((((size_t)(outer) * channels + c) * height + y) * width + x)
#endif

int main(int argc, char **argv) {
    int batch, groups, ins, outs, field[2], kernel[2], out[2], stride[2], pad[4];
    if (argc != 2 || chdir(argv[1])) return 2;
    setting("batch", &batch, 1), setting("groups", &groups, 1);
    setting("in_channels", &ins, 1), setting("out_channels", &outs, 1);
    setting("field", field, 2), setting("kernel", kernel, 2), setting("output_field", out, 2);
    setting("stride", stride, 2), setting("input_padding", pad, 4);
    if (groups > 1) {
        puts("no groups");
        return 77;
    }
#ifdef CRASH
    if (stride[1] > 1) abort();
#endif
#ifdef HANG
    if (batch > 1) pause();
#endif
#ifdef WRONG_SIDE
    pad[0] = pad[1], pad[2] = pad[3];
#endif
    size_t count = (size_t)batch * outs * out[0] * out[1];
    float *x = load("x.bin", (size_t)batch * ins * field[0] * field[1]);
    float *w = load("w.bin", (size_t)outs * ins * kernel[0] * kernel[1]);
    float *y = calloc(count + 1, 4);
    int computed = outs;
#ifdef NO_REMAINDER
    if (outs > 8) computed = outs / 8 * 8;
#endif
    for (int b = 0; b < batch; b++)
        for (int o = 0; o < computed; o++)
            for (int place = 0; place < out[0] * out[1]; place++)
                for (int tap = 0; tap < kernel[0] * kernel[1]; tap++) {
                    int r = place / out[1], s = place % out[1];
                    int i = tap / kernel[1], j = tap % kernel[1];
                    int row = r * stride[0] + i - pad[0], column = s * stride[1] + j - pad[2];
                    if (row < 0 || row >= field[0] || column < 0 || column >= field[1]) continue;
                    for (int c = 0; c < ins; c++)
                        y[AT(b, o, outs, r, out[0], s, out[1])] +=
                            x[AT(b, c, ins, row, field[0], column, field[1])] *
                            w[AT(o, c, ins, i, kernel[0], j, kernel[1])];
                }
    FILE *file = fopen("y.bin", "wb");
    fwrite(y, 4, count, file);
    return fclose(file);
}
