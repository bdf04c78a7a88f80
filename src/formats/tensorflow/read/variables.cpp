#include "formats/tensorflow/read/variables.hpp"

#include "formats/tensorflow/read/schema.pb.h"
#include "platform/error.hpp"

namespace netgraft::tensorflow {
namespace {

/// The entry of a constant list of strings that belongs to one output of a restoring node.
std::string listed_for(Program& program, Endpoint restore, int input) {
  const proto::AttrValue* value = find_attribute(program.origin_of(restore, input).definition(), "value");
  require(value != nullptr, "node '{}' restores variables under names that are computed, which is not supported",
          restore.definition().name());
  const auto& strings = value->tensor().string_val();
  return strings.empty() ? "" : strings[std::min(restore.output, strings.size() - 1)];
}

}  // namespace

Variables::Variables(Program& program, const std::string& restore_op, Path bundle_prefix)
    : prefix_(std::move(bundle_prefix)) {
  const auto root = program.find(restore_op);
  if (!root) return;
  for (const Endpoint write : program.nodes_behind({*root}, writes_variable)) {
    if (write.definition().op() != "Assign" && write.definition().op() != "AssignVariableOp") continue;
    const Endpoint restore = program.origin_of(write, 1);
    const std::string& op = restore.definition().op();
    if (op != "RestoreV2" && op != "Restore" && op != "RestoreSlice") continue;
    places_[program.origin_of(write, 0)] = {listed_for(program, restore, 1),
                                            op == "Restore" ? "" : listed_for(program, restore, 2)};
  }
}

std::map<std::string, std::string> Variables::names_by_key() const {
  std::map<std::string, std::string> names;
  for (const auto& [variable, place] : places_) {
    if (variable.frame->caller == nullptr && place.slice.empty() && !place.key.empty())
      names[place.key] = variable.definition().name();
  }
  return names;
}

std::optional<Tensor> Variables::value_of(Endpoint variable) {
  const auto found = places_.find(variable);
  if (found == places_.end()) return std::nullopt;
  if (!bundle_) bundle_.emplace(prefix_);
  Tensor tensor = bundle_->read(found->second.key, found->second.slice);

  const Type stated = stated_type(variable.definition(), 0);
  const proto::AttrValue* shape = find_attribute(variable.definition(), "shape");
  const Ints sizes = shape != nullptr ? sizes_from(shape->shape()) : Ints();
  const auto fits = [](int64_t wanted, int64_t saved) { return wanted < 0 || wanted == saved; };
  require(stated.dtype == tensor.dtype() && (sizes.empty() || std::ranges::equal(sizes, tensor.shape(), fits)),
          "{}.index has '{}' as {}, which doesn't fit the variable; it may belong to another model", prefix_.string(),
          found->second.key, Type::of(tensor).to_string());
  return tensor;
}

}  // namespace netgraft::tensorflow
