// The protobuf programs of Paddle 1 and 2: __model__ and .pdmodel.
#include <algorithm>
#include <unordered_set>

#include "formats/paddle/read/operators.hpp"
#include "formats/paddle/read/program.hpp"
#include "formats/paddle/read/program_desc.pb.h"
#include "platform/error.hpp"
#include "support/text.hpp"
#include "support/wire.hpp"

namespace netgraft::paddle {
namespace {

enum VariableKind : uint8_t { kDenseTensor = 7, kTensorArray = 13 };

enum AttributeKind : uint8_t {
  kInt,
  kFloat,
  kString,
  kInts,
  kFloats,
  kStrings,
  kBool,
  kBools,
  kBlock,
  kLong,
  kBlocks,
  kLongs,
  kDoubles,
  kVariable,
  kVariables,
  kDouble,
  kScalar,
  kScalars,
};

template <typename List>
List copied(const auto& field) {
  return {field.begin(), field.end()};
}

bool is_real(const proto::Scalar& scalar) { return scalar.has_r(); }

int64_t integer_of(const proto::Scalar& scalar) {
  require(scalar.has_b() || scalar.has_i(), "complex numbers are not supported");
  return scalar.has_b() ? static_cast<int64_t>(scalar.b()) : scalar.i();
}

AttributeValue scalars_of(const proto::Attr& attribute) {
  Ints integers;
  Reals reals;
  for (const proto::Scalar& scalar : attribute.scalars()) {
    if (!is_real(scalar)) integers.push_back(integer_of(scalar));
    reals.push_back(is_real(scalar) ? scalar.r() : static_cast<double>(integers.back()));
  }
  return integers.size() == reals.size() ? AttributeValue(integers) : AttributeValue(reals);
}

AttributeValue value_of(const proto::Attr& attribute) {
  switch (attribute.type()) {
    case kInt:
      return int64_t{attribute.i()};
    case kLong:
      return attribute.l();
    case kBool:
      return static_cast<int64_t>(attribute.b());
    case kBlock:
      return int64_t{attribute.block_idx()};
    case kFloat:
      return double{attribute.f()};
    case kDouble:
      return attribute.float64();
    case kString:
      return attribute.s();
    case kInts:
      return copied<Ints>(attribute.ints());
    case kLongs:
      return copied<Ints>(attribute.longs());
    case kBools:
      return copied<Ints>(attribute.bools());
    case kBlocks:
      return copied<Ints>(attribute.blocks_idx());
    case kFloats:
      return copied<Reals>(attribute.floats());
    case kDoubles:
      return copied<Reals>(attribute.float64s());
    case kStrings:
      return copied<Strings>(attribute.strings());
    case kScalar:
      return is_real(attribute.scalar()) ? AttributeValue(attribute.scalar().r()) : integer_of(attribute.scalar());
    case kScalars:
      return scalars_of(attribute);
    default:
      fail("attribute '{}' has the unknown type {}", attribute.name(), attribute.type());
  }
}

Type type_from(const proto::VarType& type) {
  if (type.type() == kTensorArray) {
    return {dtype_from_code(type.tensor_array().tensor().data_type()), std::nullopt, Type::Kind::Sequence};
  }
  if (type.type() != kDenseTensor || !type.has_dense_tensor()) return {};
  const proto::TensorDesc& tensor = type.dense_tensor().tensor();
  return {dtype_from_code(tensor.data_type()), shape_from(copied<Ints>(tensor.dims()))};
}

/// The slots that are filled, sorted by name.
using Slots = std::map<std::string, Strings, std::less<>>;

Strings take(Slots& slots, std::string_view name) {
  const auto found = slots.find(name);
  return found == slots.end() ? Strings() : std::move(slots.extract(found).mapped());
}

const std::string& only_variable(const Slots& slots, std::string_view name) {
  const auto found = slots.find(name);
  require(found != slots.end() && found->second.size() == 1, "its slot {} should hold one variable", name);
  return found->second[0];
}

class ProgramDescReader {
 public:
  ProgramDescReader(const proto::ProgramDesc& desc, const Strings& slotted)
      : desc_(desc), slotted_(slotted), was_read_(desc.blocks_size()) {}

  Program run() {
    for (const proto::BlockDesc& block : desc_.blocks()) {
      for (const proto::VarDesc& variable : block.vars()) {
        if (variable.persistable() && variable.type().type() == kDenseTensor) declare_parameter(variable);
      }
    }
    program_.main = read_block(0);
    for (const auto& [column, name] : feeds_) program_.main.arguments.push_back(name);
    for (const auto& [column, name] : fetches_) program_.main.results.push_back(name);
    program_.output_names = program_.main.results;
    // A program that was saved for training has no feed operators.
    for (const proto::VarDesc& variable : desc_.blocks(0).vars()) {
      if (feeds_.empty() && fetches_.empty() && variable.need_check_feed()) {
        program_.main.arguments.push_back(variable.name());
      }
    }
    return std::move(program_);
  }

 private:
  void declare_parameter(const proto::VarDesc& variable) {
    if (program_.parameters.insert(variable.name()).second)
      program_.types[variable.name()] = type_from(variable.type());
  }

  Block read_block(int64_t index) {
    require(index >= 0 && index < desc_.blocks_size() && !was_read_[index], "block {} is missing or used twice", index);
    require(scopes_.size() < kDeepestBlock, "blocks nest more than {} deep", kDeepestBlock);
    was_read_[index] = true;
    const proto::BlockDesc& desc = desc_.blocks(static_cast<int>(index));
    auto& scope = scopes_.emplace_back();
    for (const proto::VarDesc& variable : desc.vars()) {
      if (program_.parameters.contains(variable.name())) continue;
      std::string name = variable.name();
      if (index != 0 && program_.types.contains(name)) name = scope[name] = fmt::format("{}@block{}", name, index);
      program_.types[name] = type_from(variable.type());
    }
    Block block;
    for (const proto::OpDesc& op : desc.ops()) {
      in_context([&] { return fmt::format("operator {}", op.type()); }, [&] { read_operator(op, block); });
    }
    scopes_.pop_back();
    join_branches(block);
    return block;
  }

  /// A block's own variable hides another of that name.
  Strings resolved(const auto& names) const {
    Strings variables;
    for (const std::string& name : names) {
      const auto scope = std::find_if(scopes_.rbegin(), scopes_.rend(), [&](auto& s) { return s.contains(name); });
      variables.push_back(name == "@EMPTY@" ? "" : scope != scopes_.rend() ? scope->at(name) : name);
    }
    return variables;
  }

  Slots slots_of(const google::protobuf::RepeatedPtrField<proto::Slot>& list) const {
    Slots slots;
    for (const proto::Slot& slot : list) {
      if (!slot.arguments().empty()) slots[slot.parameter()] = resolved(slot.arguments());
    }
    return slots;
  }

  void read_operator(const proto::OpDesc& op, Block& block) {
    require(!op.type().empty() && !op.type().starts_with(kPirPrefix), "that is no operator's name");
    Slots inputs = slots_of(op.inputs());
    Slots outputs = slots_of(op.outputs());
    Statement statement{.op = op.type()};
    for (const proto::Attr& attribute : op.attrs()) {
      if (attribute.type() == kVariable) {
        inputs[attribute.name()] = resolved(Strings{attribute.var_name()});
      } else if (attribute.type() == kVariables) {
        inputs[attribute.name()] = resolved(attribute.vars_name());
      } else if (!is_bookkeeping(attribute.name())) {
        statement.attributes.set({attribute.name(), value_of(attribute)});
      }
    }
    if (op.type() == "feed") {
      feeds_.emplace(statement.attributes.integer("col"), only_variable(outputs, "Out"));
      return;
    }
    if (op.type() == "fetch") {
      fetches_.emplace(statement.attributes.integer("col"), only_variable(inputs, "X"));
      return;
    }
    if (op.type() == "while" || op.type() == "conditional_block") {
      add_blocks(statement, inputs);
    } else if (std::ranges::contains(slotted_, op.type())) {
      add_slots(statement, inputs, outputs);
    } else if (const Operator* known = find_operator(op.type())) {
      add_operands(statement, known->inputs, inputs, outputs, block);
      add_results(statement, known->outputs, outputs);
    } else {
      for (const auto& [slot, names] : inputs) std::ranges::copy(names, std::back_inserter(statement.operands));
      for (const auto& [slot, names] : outputs) std::ranges::copy(names, std::back_inserter(statement.results));
    }
    statement.name = !statement.results.empty() ? statement.results[0] : fmt::format("{}_{}", op.type(), unnamed_++);
    if (op.type() == "write_to_array") note_element_type(statement);
    block.statements.push_back(std::move(statement));
  }

  /// What these read and assign follows from their block, and their own lists of that are often incomplete.
  void add_blocks(Statement& statement, const Slots& inputs) {
    const bool is_loop = statement.op == "while";
    statement.operands = {only_variable(inputs, is_loop ? "Condition" : "Cond")};
    statement.blocks.push_back(read_block(statement.attributes.integer("sub_block")));
    statement.attributes.erase("sub_block");
    if (is_loop) {
      statement.blocks[0].results = statement.operands;
    } else {
      statement.blocks.emplace_back();
    }
  }

  void add_slots(Statement& statement, const Slots& inputs, const Slots& outputs) const {
    const auto flatten = [](const Slots& slots, Strings& variables) {
      Strings labels;
      for (const auto& [slot, names] : slots) {
        std::ranges::copy(names, std::back_inserter(variables));
        labels.resize(variables.size(), slot);
      }
      return labels;
    };
    statement.attributes.set({"_input_slots", flatten(inputs, statement.operands)});
    statement.attributes.set({"_output_slots", flatten(outputs, statement.results)});
    std::ranges::replace_if(
        statement.results, [&](const auto& name) { return program_.parameters.contains(name); }, "");
  }

  void add_operands(Statement& statement, std::string_view signature, Slots& inputs, Slots outputs, Block& block) {
    for (const std::string_view choices : split(signature, ' ')) {
      Strings chosen;
      for (const std::string_view slot : split(choices, '|')) {
        Strings names = slot.starts_with('&') ? take(outputs, slot.substr(1)) : take(inputs, slot);
        if (chosen.empty()) chosen = std::move(names);
      }
      chosen.resize(std::max<size_t>(chosen.size(), 1));
      statement.operands.push_back(chosen.size() == 1 ? chosen[0] : program_.combine(block, chosen));
    }
    while (!statement.operands.empty() && statement.operands.back().empty()) statement.operands.pop_back();
    // No translator reads this attribute, so the node is refused unless it is cut off or the user translates it.
    Strings unexpected;
    for (const auto& [slot, names] : inputs) unexpected.push_back(slot);
    if (!unexpected.empty()) statement.attributes.set({"extra_inputs", unexpected});
  }

  void add_results(Statement& statement, std::string_view signature, Slots& outputs) const {
    for (const std::string_view slot : split(signature, ' ')) {
      Strings names = take(outputs, slot);
      names.resize(std::max<size_t>(names.size(), 1));
      std::ranges::copy(names, std::back_inserter(statement.results));
    }
    // Side outputs that name a parameter, such as MeanOut, change it in training only.
    for (const auto& [slot, names] : outputs) {
      std::ranges::copy_if(names, std::back_inserter(statement.results),
                           [&](const std::string& name) { return !program_.parameters.contains(name); });
    }
  }

  /// Paddle's tracer declares every list as float32, whatever it will hold.
  void note_element_type(const Statement& write) {
    if (write.operands.size() < 2) return;
    const DType dtype = program_.type_of(write.operands[1]).dtype;
    if (dtype != DType::Undefined) program_.types[write.results[0]].dtype = dtype;
  }

  const proto::ProgramDesc& desc_;
  const Strings& slotted_;
  Program program_;
  std::vector<bool> was_read_;
  std::vector<std::unordered_map<std::string, std::string>> scopes_;
  std::multimap<int64_t, std::string> feeds_;
  std::multimap<int64_t, std::string> fetches_;
  int unnamed_ = 0;
};

}  // namespace

bool is_program_desc(std::string_view content) {
  using namespace std::string_view_literals;
  // Block 0, whose parent is -1. The first releases wrote 0.
  const auto block = wire::peek_field(content);
  return block && block->number == 1 &&
         (block->content.starts_with("\x08\x00\x10\xff\xff\xff\xff"sv) ||
          block->content.starts_with("\x08\x00\x10\x00\x1a"sv));
}

Program parse_program_desc(std::string_view content, const Strings& slotted_operators) {
  google::protobuf::Arena arena;
  auto* desc = google::protobuf::Arena::Create<proto::ProgramDesc>(&arena);
  require(content.size() <= INT32_MAX && desc->ParseFromArray(content.data(), static_cast<int>(content.size())) &&
              desc->blocks_size() > 0,
          "it is not a whole Paddle program; it may be cut short or damaged");
  return ProgramDescReader(*desc, slotted_operators).run();
}

}  // namespace netgraft::paddle
