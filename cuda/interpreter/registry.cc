#include "stridewise/cuda/interpreter/registry.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "stridewise/cuda/ptx/error.h"
#include "stridewise/cuda/ptx/link.h"

namespace stridewise::cuda::interpreter {
namespace {

struct FatBinary {
  const void* wrapper;  // Null for PTX that was given as text, which is then the one module.
  // By the architecture of each source file's PTX, and by that of the GPU.
  std::map<std::vector<int>, std::unique_ptr<Module>> modules = {};
  std::map<int, Module*> chosen = {};
};

struct Symbol {
  FatBinary* binary;
  const char* name;
};

// A device link adds NVIDIA's libcudadevrt, whose PTX only calls on into the driver. A
// DeviceRuntime takes its place.
bool IsDeviceRuntime(const std::string& text) {
  return text.find(".u32 __CNPRT_VERSION_NUMBER__ =") != std::string::npos;
}

struct Registry {
  // It is never destroyed, for programs unregister as they exit.
  static Registry& Get() {
    static Registry* const registry = new Registry;
    return *registry;
  }

  const Symbol& SymbolAt(const void* host_address) const {
    const auto found = symbols.find(host_address);
    if (found == symbols.end()) {
      ptx::Refuse(
          "the address is not that of a __global__ function or __device__ variable that was built "
          "for the executor");
    }
    return found->second;
  }

  std::string TextOf(const ptx::PtxEntry& entry) const {
    if (entry.compression == ptx::Compression::kNone) return std::string(entry.bytes);
    if (decompress == nullptr) {
      ptx::Refuse("the PTX is compressed; build it with nvcc --no-compress");
    }
    return decompress(entry);
  }

  Module& ModuleOf(FatBinary& binary, int architecture) const {
    if (binary.wrapper == nullptr) return *binary.modules.begin()->second;
    if (const auto known = binary.chosen.find(architecture); known != binary.chosen.end())
      return *known->second;
    std::vector<ptx::PtxEntry> entries;  // One for each source file that has any.
    std::vector<int> architectures;
    for (const std::string_view file : ptx::FatBinariesOf(binary.wrapper)) {
      const std::vector<ptx::PtxEntry> choices = ptx::FindPtx(file);
      if (choices.empty()) continue;
      entries.push_back(std::ranges::min(choices, {}, [&](const ptx::PtxEntry& e) {
        return e.architecture <= architecture ? -e.architecture : e.architecture;
      }));
      architectures.push_back(entries.back().architecture);
    }
    std::unique_ptr<Module>& module = binary.modules[architectures];
    if (module == nullptr) {
      std::vector<std::string> texts;
      for (const ptx::PtxEntry& entry : entries) texts.push_back(TextOf(entry));
      std::erase_if(texts, IsDeviceRuntime);
      if (texts.empty()) {
        ptx::Refuse(
            "the device code has no PTX; build it with nvcc -gencode "
            "arch=compute_80,code=compute_80");
      }
      module = std::make_unique<Module>(texts.size() == 1 ? std::move(texts[0]) : ptx::Link(texts));
    }
    return *(binary.chosen[architecture] = module.get());
  }

  void WriteCoverage(FatBinary& binary, const char* path) const {
    Module::LinesReached files;
    try {
      if (binary.modules.empty()) ModuleOf(binary, 0);
    } catch (const ptx::Error&) {
      return;
    }
    for (const auto& [architecture, module] : binary.modules) {
      if (module != nullptr) module->AddLines(files);
    }
    std::ofstream out(path, std::ios::app);
    for (const auto& [file, lines] : files) {
      out << "SF:" << file << '\n';
      for (const auto& [line, reached] : lines) {
        if (line > 0) out << ptx::Text("DA:", line, ",", reached, "\n");
      }
      out << "end_of_record\n";
    }
  }

  std::mutex mutex;  // Guards all below.
  std::list<FatBinary> binaries;
  std::unordered_map<const void*, Symbol> symbols;
  std::string (*decompress)(const ptx::PtxEntry&) = nullptr;
};

}  // namespace

void** RegisterFatBinary(const void* wrapper) {
  Registry& registry = Registry::Get();
  const std::lock_guard lock(registry.mutex);
  return reinterpret_cast<void**>(&registry.binaries.emplace_back(FatBinary{wrapper}));
}

void** RegisterPtx(std::string text) {
  FatBinary binary = {nullptr};
  binary.modules[{}] = std::make_unique<Module>(std::move(text));
  Registry& registry = Registry::Get();
  const std::lock_guard lock(registry.mutex);
  return reinterpret_cast<void**>(&registry.binaries.emplace_back(std::move(binary)));
}

bool Defines(void** handle, const char* name, bool is_kernel) {
  Registry& registry = Registry::Get();
  const std::lock_guard lock(registry.mutex);
  const Module& module = registry.ModuleOf(*reinterpret_cast<FatBinary*>(handle), 0);
  return is_kernel ? module.HasKernel(name) : module.FindVariable(name).has_value();
}

void RegisterSymbol(void** handle, const void* host_address, const char* name) {
  Registry& registry = Registry::Get();
  const std::lock_guard lock(registry.mutex);
  registry.symbols.try_emplace(host_address, Symbol{reinterpret_cast<FatBinary*>(handle), name});
}

// Its modules stay, since a queued launch may still refer to their kernels.
void UnregisterFatBinary(void** handle) {
  Registry& registry = Registry::Get();
  const std::lock_guard lock(registry.mutex);
  if (const char* const path = std::getenv("STRIDEWISE_CUDA_COVERAGE"))
    registry.WriteCoverage(*reinterpret_cast<FatBinary*>(handle), path);
  std::erase_if(registry.symbols, [&](const auto& entry) {
    return entry.second.binary == reinterpret_cast<FatBinary*>(handle);
  });
}

void SetDecompressor(std::string (*decompress)(const ptx::PtxEntry& entry)) {
  const std::lock_guard lock(Registry::Get().mutex);
  Registry::Get().decompress = decompress;
}

bool IsRegistered(const void* host_address) {
  const std::lock_guard lock(Registry::Get().mutex);
  return Registry::Get().symbols.contains(host_address);
}

const Kernel& KernelAt(const void* host_address, int architecture) {
  Registry& registry = Registry::Get();
  const std::lock_guard lock(registry.mutex);
  const Symbol& symbol = registry.SymbolAt(host_address);
  return registry.ModuleOf(*symbol.binary, architecture).FindKernel(symbol.name);
}

Allocation VariableAt(const void* host_address, int architecture) {
  Registry& registry = Registry::Get();
  const std::lock_guard lock(registry.mutex);
  const Symbol& symbol = registry.SymbolAt(host_address);
  const std::optional<Allocation> variable =
      registry.ModuleOf(*symbol.binary, architecture).FindVariable(symbol.name);
  if (!variable) ptx::Refuse("the PTX has no variable ", symbol.name);
  return *variable;
}

}  // namespace stridewise::cuda::interpreter
