// Filters an image whose border is already padded. Each work-item computes COLUMNS x ROWS neighbouring outputs, so
// that one load of a pixel or a weight serves several of them.
kernel void convolve(global float *restrict out, global const float *restrict image,
                     global const float *restrict filter, int n) {
  const int left = get_global_id(0) * COLUMNS, top = get_global_id(1) * ROWS;
  const int pitch = n + TAPS - 1;
  float sums[ROWS][COLUMNS] = {{0}};

#pragma unroll
  for (int y = 0; y < ROWS + TAPS - 1; y++) {
    float pixels[COLUMNS + TAPS - 1];
#pragma unroll
    for (int x = 0; x < COLUMNS + TAPS - 1; x++) pixels[x] = image[(top + y) * pitch + left + x];
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
      if (y < row || y - row >= TAPS) continue;
#pragma unroll
      for (int tap = 0; tap < TAPS; tap++) {
        const float weight = filter[(y - row) * TAPS + tap];
#pragma unroll
        for (int column = 0; column < COLUMNS; column++) sums[row][column] += weight * pixels[column + tap];
      }
    }
  }

#pragma unroll
  for (int row = 0; row < ROWS; row++) {
#pragma unroll
    for (int column = 0; column < COLUMNS; column++) out[(top + row) * n + left + column] = sums[row][column];
  }
}
