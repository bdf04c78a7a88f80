// The TensorRT that a model is made for.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace netgraft::tensorrt {

/// TensorRT for RTX has no plugins, through which classic TensorRT runs some standard operators.
enum class Flavor : uint8_t { Classic, Rtx };

struct Version {
  int major = 0;
  int minor = 0;

  auto operator<=>(const Version&) const = default;
};

inline constexpr Version kOldestClassic{8, 5};
inline constexpr Version kNoVersion{99, 0};

/// "10.3" or "10.3.0.26". Throws UsageError.
Version parse_version(std::string_view text);

struct Release {
  Flavor flavor = Flavor::Classic;
  Version version;
  /// Whether the user accepts that NMS sees only an image's best candidates.
  bool truncates_nms = false;

  /// The latest whose sources or behaviour the rules were taken from.
  static Release newest(Flavor flavor);
  /// From a worker's "TensorRT for RTX 1.7.1.116".
  static Release named(std::string_view title);

  bool is_rtx() const { return flavor == Flavor::Rtx; }
  /// The classic version whose parser it has.
  Version parser() const;
  int newest_opset() const;
  std::string title() const;
};

}  // namespace netgraft::tensorrt
