// A block of TILE x ROWS threads transposes one TILE x TILE tile of an n x n matrix.
//
// Without STAGE, neighbouring threads write n floats apart. With it the tile turns in shared memory, so that both the
// reads and the writes are contiguous. PAD moves each row of that tile to another bank.
__global__ void transpose(float *__restrict__ out, const float *__restrict__ in, int n) {
  const int left = blockIdx.x * TILE, top = blockIdx.y * TILE;
  const int x = threadIdx.x;
#if STAGE
  __shared__ float tile[TILE][TILE + PAD];
#pragma unroll
  for (int step = 0; step < TILE; step += ROWS) {
    const int y = step + threadIdx.y;
    if (top + y < n && left + x < n) tile[y][x] = in[(top + y) * n + left + x];
  }
  __syncthreads();
#pragma unroll
  for (int step = 0; step < TILE; step += ROWS) {
    const int y = step + threadIdx.y;
    if (left + y < n && top + x < n) out[(left + y) * n + top + x] = tile[x][y];
  }
#else
#pragma unroll
  for (int step = 0; step < TILE; step += ROWS) {
    const int y = step + threadIdx.y;
    if (top + y < n && left + x < n) out[(left + x) * n + top + y] = in[(top + y) * n + left + x];
  }
#endif
}
