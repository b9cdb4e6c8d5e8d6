// Programs for cuda_check_test, chosen by the first argument. Most ignore every error code.

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

extern "C" {
[[gnu::weak]] int cublasCreate_v2(void** handle);
[[gnu::weak]] int cublasSetMathMode(void* handle, int mode);
[[gnu::weak]] int cublasDestroy_v2(void* handle);
}

__global__ void Count(int* out) { out[threadIdx.x] = static_cast<int>(threadIdx.x); }

__global__ void Copy(int* to, const int* from) { *to = *from; }

__global__ void Claim(int* winner) { atomicCAS(winner, -1, static_cast<int>(blockIdx.x)); }

__global__ void Leave(int* out) {
  if (threadIdx.x == 40) return;
  __syncthreads();
  out[0] = 1;
}

__device__ __forceinline__ int Neighbour(const int* tile) {
  return tile[threadIdx.x ^ 32];  // The read.
}

__global__ void Race(int* out) {
  __shared__ int tile[64];
  tile[threadIdx.x] = 0;
  __syncthreads();
  tile[threadIdx.x] = static_cast<int>(threadIdx.x) + 1;  // The write.
  out[threadIdx.x] = Neighbour(tile);                     // The call.
}

__global__ void Stride(int* ints) {
  __shared__ int tile[32][32];
  tile[threadIdx.x][0] = ints[2 * threadIdx.x];
  __syncthreads();
  ints[threadIdx.x] = tile[7][0];
}

// It is constructed before CUDA is first used, so it is destroyed after most else.
struct Buffer {
  ~Buffer() { cudaFree(ints); }
  int* ints = nullptr;
} buffer;

int First() {
  int value = 0;
  cudaMemcpy(&value, buffer.ints, sizeof(value), cudaMemcpyDeviceToHost);
  return value;
}

int main(int argc, char** argv) {
  const auto is = [&](const char* name) { return std::strcmp(argv[1], name) == 0; };
  cudaMalloc(&buffer.ints, 64 * sizeof(int));
  if (is("clean")) {
    Count<<<1, 64>>>(buffer.ints);
    int last = 0;
    cudaMemcpy(&last, buffer.ints + 63, sizeof(last), cudaMemcpyDeviceToHost);
    std::printf("%d %s %c\n", last, argv[argc - 1], std::getchar());
    std::fputs("to standard error\n", stderr);
    return 3;
  } else if (is("race")) {
    Race<<<1, 64>>>(buffer.ints);
    std::puts("launched");
  } else if (is("exit")) {
    Count<<<1, 65>>>(buffer.ints);
    cudaDeviceSynchronize();
    _exit(0);
  } else if (is("abandon")) {
    Count<<<1, 65>>>(buffer.ints);
    _exit(0);
  } else if (is("orphan")) {
    const pid_t parent = getpid();
    if (fork() != 0) return 0;
    while (getppid() == parent) usleep(1000);
    usleep(50000);
    Count<<<1, 65>>>(buffer.ints);
  } else if (is("fork")) {
    Count<<<1, 64>>>(buffer.ints);
    if (fork() == 0) {
      buffer.ints = nullptr;  // It is the parent's to free.
      return 0;
    }
    wait(nullptr);
  } else if (is("leak")) {
    Count<<<1, 64>>>(buffer.ints);
    void* lost = nullptr;
    cudaMalloc(&lost, 100);
  } else if (is("copy")) {
    Copy<<<1, 1>>>(buffer.ints, buffer.ints + 1);
  } else if (is("leave")) {
    Leave<<<1, 64>>>(buffer.ints);
  } else if (is("winner")) {
    cudaMemset(buffer.ints, 0xFF, sizeof(int));
    Claim<<<8, 1>>>(buffer.ints);
    cudaDeviceProp properties;
    cudaGetDeviceProperties(&properties, 0);
    std::printf("block %d of sm_%d0\n", First(), properties.major);
  } else if (is("stride")) {
    cudaMemset(buffer.ints, 0, 64 * sizeof(int));
    Stride<<<1, 32>>>(buffer.ints);
    Stride<<<1, 32>>>(buffer.ints);
  } else if (is("ipc")) {
    cudaIpcCloseMemHandle(nullptr);
  } else if (is("driver")) {
    reinterpret_cast<int (*)(unsigned)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuInit"))(0);
  } else if (is("blas")) {
    // As a program that is linked with cuBLAS would call them.
    void* handle = nullptr;
    if (argc > 2) dlopen(argv[2], RTLD_LAZY);
    Count<<<1, 64>>>(buffer.ints);
    return cublasCreate_v2(&handle) + cublasSetMathMode(handle, 3) + cublasDestroy_v2(handle);
  } else if (is("touch")) {
    return *buffer.ints;
  }
}
