// A model's config.json, edited as text so that all but one member keeps its exact spelling.

#ifndef STRIDEWISE_TOOLS_CLI_CHECKPOINT_MODEL_CONFIG_H_
#define STRIDEWISE_TOOLS_CLI_CHECKPOINT_MODEL_CONFIG_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace stridewise::cli {

class ModelConfig {
 public:
  static constexpr int64_t kMaxBytes = int64_t{16} << 20;

  // A JSON object, which may hold Python's NaN and Infinity. A byte order mark is dropped, because
  // Python's reader refuses one.
  static absl::StatusOr<ModelConfig> Parse(std::string_view text);

  // The value of a top-level member if it is a string, else empty.
  std::string_view StringOf(std::string_view key) const;

  // Whether there is a top-level member with a value other than null.
  bool Has(std::string_view key) const;

  // The value of a top-level member if it is an object.
  std::optional<ModelConfig> ObjectOf(std::string_view key) const;

  // Whether every member is null, or an empty object or array.
  bool IsBlank() const;

  // Passes each top-level member that is an object to `edit`, which may change it, and returns
  // whether to keep it.
  void EditObjects(absl::FunctionRef<bool(std::string_view key, ModelConfig& object)> edit);

  void Erase(std::string_view key);

  // Replaces or adds a top-level member. `json` is its value.
  void Set(std::string_view key, std::string_view json);

  std::string ToString() const;

 private:
  struct Member {
    std::string key;
    std::string string_value;
    bool null = false;
    // The member's text between its commas, in two parts: all before the value, and the rest.
    std::string head = {};
    std::string value = {};

    std::optional<ModelConfig> AsObject() const;
  };

  ModelConfig() = default;

  const Member* Find(std::string_view key) const;

  std::vector<Member> members_;
  std::string tail_;  // From the end of the last value on.
};

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_CHECKPOINT_MODEL_CONFIG_H_
