#pragma once

#include <map>
#include <optional>
#include <string>

#include "formats/tensorflow/read/bundle.hpp"
#include "formats/tensorflow/read/program.hpp"

namespace netgraft::tensorflow {

/// The saved values of variables. Names don't tell which is whose, so this follows what the restore operation does.
class Variables {
 public:
  /// For a graph that comes with none.
  Variables() = default;
  Variables(Program& program, const std::string& restore_op, Path bundle_prefix);

  bool is_restored(Endpoint variable) const { return places_.contains(variable); }
  /// Gives the variable the whole tensor that is saved under `key`.
  void restore(Endpoint variable, std::string key) { places_[variable] = {std::move(key), ""}; }
  /// Nothing if the variable is never restored. Throws if the files lack it.
  std::optional<Tensor> value_of(Endpoint variable);
  /// Of the main graph's nodes that are restored whole.
  std::map<std::string, std::string> names_by_key() const;

 private:
  struct Place {
    std::string key;
    std::string slice;
  };
  std::map<Endpoint, Place> places_;
  Path prefix_;
  std::optional<Bundle> bundle_;
};

}  // namespace netgraft::tensorflow
