// Kernels written for CUDA's own new and delete. Linking warpheap-malloc moves them to warpheap;
// main includes the header only to count them.
#include <cstdio>
#include <warpheap.cuh>

struct Shape {
  __device__ virtual ~Shape() {}
  __device__ virtual unsigned area() const = 0;
};

struct Square : Shape {
  unsigned side;
  __device__ explicit Square(unsigned side) : side(side) {}
  __device__ unsigned area() const override { return side * side; }
};

struct Rectangle : Shape {
  unsigned width, height;
  __device__ Rectangle(unsigned width, unsigned height) : width(width), height(height) {}
  __device__ unsigned area() const override { return width * height; }
};

__global__ void create(Shape **shapes) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i % 2 == 0) {
    shapes[i] = new Square(i % 100);
  } else {
    shapes[i] = new Rectangle(i % 100, 3);
  }
}

__global__ void sum_and_destroy(Shape **shapes, unsigned long long *total) {
  Shape *shape = shapes[blockIdx.x * blockDim.x + threadIdx.x];
  atomicAdd(total, shape->area());
  delete shape;
}

int main() {
  constexpr unsigned BLOCKS = 4096, THREADS = 256, COUNT = BLOCKS * THREADS;
  auto fail = [] { return fprintf(stderr, "warpheap: %s\n", warpheap_last_error()), 1; };

  Shape **shapes;
  unsigned long long *total, expected = 0;
  if (cudaMalloc(&shapes, COUNT * sizeof(Shape *)) != cudaSuccess) return 1;
  if (cudaMallocManaged(&total, sizeof *total) != cudaSuccess) return 1;
  *total = 0;

  warpheap_stats full, empty;
  create<<<BLOCKS, THREADS>>>(shapes);
  if (warpheap_check() || warpheap_get_stats(&full)) return fail();
  sum_and_destroy<<<BLOCKS, THREADS>>>(shapes, total);
  if (warpheap_check() || warpheap_get_stats(&empty)) return fail();

  for (unsigned i = 0; i < COUNT; i++) expected += i % 100 * (i % 2 == 0 ? i % 100 : 3);
  printf("total area %llu; warpheap held %zu shapes, and %zu are left\n", *total,
         size_t(full.live_blocks), size_t(empty.live_blocks));
  return *total == expected && full.live_blocks == COUNT && empty.live_blocks == 0 ? 0 : 1;
}
