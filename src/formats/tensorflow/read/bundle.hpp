#pragma once

#include <map>
#include <string>
#include <string_view>

#include "ir/tensor.hpp"
#include "platform/file_range.hpp"

namespace netgraft::tensorflow {

namespace proto {
class BundleEntry;
}

/// Saved variables: PREFIX.index and its data shards. Tensors stay in their files, and their checksums are verified
/// when they are first read.
class Bundle {
 public:
  explicit Bundle(Path prefix);

  /// `slice` is empty for the whole tensor, or says which part as RestoreV2 does: "4 2 2,2:-".
  Tensor read(const std::string& key, std::string_view slice);

 private:
  void find(const std::string& key, const std::string& name, proto::BundleEntry& entry) const;
  Tensor stored(const proto::BundleEntry& entry, const std::string& name);
  Tensor assembled(const proto::BundleEntry& entry, const std::string& name);

  Path prefix_;
  std::map<std::string, std::string> entries_;
  int shard_count_ = 0;
  std::map<int, FileRange> shards_;
};

}  // namespace netgraft::tensorflow
