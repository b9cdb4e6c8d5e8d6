// Compiled twice with -rdc=true, once as a library. Both objects have a private string of one name,
// and a definition of the same weak variable. A kernel of the program launches one of the library.

#include <cstdio>

template <typename T>
__device__ T common = 5;

#ifdef LIBRARY
#line 1 "library.cu"

__device__ int exported = 3;

__device__ void Report(bool fail) {
  printf("the library has %d\n", common<int>);
  if (fail) __trap();
}

__global__ void Say(int word) { printf("the child has %d\n", word); }

#else
#line 1 "program.cu"

extern __device__ int exported;
__device__ void Report(bool fail);

__global__ void Use(bool fail) {
  ++common<int>;
  Report(fail);
  printf("the program has %d and %d\n", common<int>, exported);
}

__global__ void Say(int word);

__global__ void Parent() {
  Say<<<1, 1, 0, cudaStreamTailLaunch>>>(2);
  Say<<<1, 1>>>(1);
}

int main() {
  Parent<<<1, 1>>>();
  Use<<<1, 1>>>(false);
  Use<<<1, 1>>>(true);
}

#endif
