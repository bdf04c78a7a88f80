// Runs a module from its inputs to its outputs, with the state that it keeps between calls.
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "builder/conditions.hpp"
#include "builder/tensors.hpp"
#include "formats/torch/read/joins.hpp"
#include "formats/torch/read/module.hpp"
#include "formats/torch/read/torch.hpp"
#include "formats/torch/read/training.hpp"
#include "frontend/lowering.hpp"
#include "frontend/state.hpp"
#include "ir/edit.hpp"
#include "ir/sources.hpp"
#include "support/indexed.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace netgraft::torch {
namespace {

using NamedValues = std::vector<std::pair<std::string, Value*>>;

/// An output is named by the keys that lead to it, and without any by its position.
void flatten_outputs(Machine& machine, const Datum& datum, const std::string& name, NamedValues& outputs,
                     int depth = 0) {
  machine.heap.spend(1);
  require(depth < 32, "its result is nested too deeply");
  const std::string own = name.empty() ? fmt::format("output_{}", outputs.size()) : name;
  if (datum.is(Kind::None)) return;
  if (datum.is_number()) {
    outputs.emplace_back(own, number_as(machine.builder, datum, dtype_of_number(datum.kind)));
  } else if (datum.is_open_list()) {
    outputs.emplace_back(own, datum.cell->content.value);
  } else if (datum.is(Kind::Optional)) {
    flatten_outputs(machine, datum.items()[0], name, outputs, depth + 1);
    outputs.emplace_back(own + "_is_set", datum.value);
  } else if (datum.is_sequence() || datum.is(Kind::Dict) || datum.is(Kind::Object)) {
    const Data& keys = datum.cell->content.keys;
    for (const auto& [index, item] : indexed(datum.items())) {
      const std::string key = keys.empty() ? std::to_string(index) : to_string(keys[index]);
      flatten_outputs(machine, item,
                      !name.empty()  ? fmt::format("{}_{}", name, key)
                      : keys.empty() ? ""
                                     : key,
                      outputs, depth + 1);
    }
  } else {
    require(!datum.is(Kind::Complex), "its output '{}' is complex, which ONNX lacks; return torch.view_as_real of it",
            own);
    require(!datum.is(Kind::Quantized), "its output '{}' is quantised; return its dequantize() or int_repr()", own);
    outputs.emplace_back(
        own, in_context([&] { return fmt::format("its output '{}'", own); }, [&] { return machine.read(datum); }));
  }
}

/// Adds all that `value` is computed from.
void collect_sources(Value* value, std::unordered_set<const Value*>& found) {
  if (value != nullptr) walk_back(*value, [&](const Value& source) { return found.insert(&source).second; });
}

class Run {
 public:
  Run(const Module& module, const Graph& interface, const Evaluation& evaluation, bool keeps_training)
      : module_(module),
        evaluation_(evaluation),
        graph_(*model_.graph),
        arguments_(copy_interface(interface, graph_)),
        machine_(graph_, evaluation) {
    machine_.keeps_training = keeps_training;
  }

  bool has_left_training() const { return machine_.has_left_training; }

  /// May be called once.
  Model finish() {
    const Module::Forward forward = module_.load(machine_);
    // A call that changes the module is run again from a state that is fed, until that is all the state there is.
    Join state(machine_);
    Heap::Changes changes;
    do {
      const Heap::Trial trial(machine_.heap, state.mark());
      fed_.clear();
      state.unpack([&](const std::string& path, const Type& type) { return feed(path, type); });
      if (changes.empty()) {
        call(forward);
      } else {
        in_context(
            [] { return "the module changes itself, and only its first call can be converted, with --freeze-state"; },
            [&] { call(forward); });
      }
      changes = trial.changes();
    } while (!evaluation_.freeze_state && state.include(changes));

    const Values saved = state.pack();
    const Heap::Trial after_call(machine_.heap, state.mark(), changes);
    publish(saved, state.pack());
    for (const std::string& warning : machine_.warnings) log::warning("{}", warning);
    erase_dead_code(graph_);
    graph_.retain_inputs(inputs_);
    model_.opsets.set("", kLoweringOpset);
    return std::move(model_);
  }

 private:
  Value* feed(const std::string& path, Type type) {
    if (type.shape) {
      for (size_t axis = 0; axis < type.shape->size(); ++axis) {
        if (!(*type.shape)[axis].is_named()) (*type.shape)[axis] = Dim::unknown();
      }
    }
    return fed_.emplace_back(graph_.add_input(path.empty() ? "state" : path, type));
  }

  void run_to_the_end(const Module::Forward& forward) {
    const Data arguments = arguments_for(module_, machine_, arguments_);
    try {
      const Datum result = forward(arguments);
      if (evaluation_.cut_points.empty()) refuse_unknown_calls();
      flatten_outputs(machine_, result, "", outputs_);
    } catch (const Raised& raised) {
      const Origin* last = machine_.builder.origin.get();
      fail("with these inputs the module raises: {}{}", raised.message,
           last != nullptr ? fmt::format("; its last call was {}", Site{last->op, last->name}.describe()) : "");
    }
    for (const auto& [argument, value] : std::views::zip(arguments, arguments_)) {
      if (!argument.is(Kind::Tensor) || argument.cell->content.value == value) continue;
      const std::string name = value->name + "_next";
      if (std::ranges::contains(evaluation_.outputs, name)) {
        machine_.reached.emplace(name, machine_.read(argument));
        continue;
      }
      const std::string warning = fmt::format(
          "The module writes into its input '{}'; in ONNX the caller's copy stays as it was, and --outputs can name "
          "its new value as '{}'",
          value->name, name);
      if (!std::ranges::contains(machine_.warnings, warning)) machine_.warnings.push_back(warning);
    }
  }

  void refuse_unknown_calls() const {
    auto unknown = find_unsupported(machine_.unknown_calls, operators());
    for (UnsupportedOperator& entry : unknown) {
      const auto calls = machine_.unknown_calls.nodes();
      entry.op = (*std::ranges::find(calls, entry.op, &Node::op))->domain + "::" + entry.op;
    }
    if (!unknown.empty()) refuse_unsupported(std::move(unknown));
  }

  void call(const Module::Forward& forward) {
    machine_.restart();
    outputs_.clear();
    const auto is_reached = [&](const std::string& name) {
      return machine_.reached.contains(name) || std::ranges::contains(std::views::keys(outputs_), name);
    };
    try {
      run_to_the_end(forward);
    } catch (const Error& error) {
      if (evaluation_.outputs.empty() || !std::ranges::all_of(evaluation_.outputs, is_reached)) {
        refuse_unknown_calls();
        throw;
      }
      log::verbose("What comes after the chosen outputs can't be converted: {}", error.what());
    }
    if (evaluation_.outputs.empty()) return;
    if (evaluation_.own_outputs != nullptr)
      *evaluation_.own_outputs = std::views::keys(outputs_) | std::ranges::to<Strings>();
    for (const auto& [name, value] : outputs_) {
      machine_.reached.emplace(name, value);
      machine_.tensor_names.push_back(name);
    }
    outputs_.clear();
    for (const std::string& name : evaluation_.outputs) {
      require(is_reached(name), "there is no tensor '{}'; the nearest names are {}", name,
              quoted_list(nearest_names(name, machine_.tensor_names)));
      if (!std::ranges::contains(std::views::keys(outputs_), name))
        outputs_.emplace_back(name, machine_.reached.at(name));
    }
  }

  std::string unique(std::string name) {
    while (!names_.insert(name).second) name += '_';
    return name;
  }

  /// A part that is cut out isn't made to depend on inputs that only a condition reads.
  void check_conditions() {
    Values results = outputs_ | std::views::values | std::ranges::to<Values>();
    if (!evaluation_.outputs.empty() || !evaluation_.cut_points.empty()) {
      std::unordered_set<const Value*> needed;
      for (Value* result : results) collect_sources(result, needed);
      std::erase_if(machine_.conditions, [&](const Condition& condition) {
        std::unordered_set<const Value*> read;
        collect_sources(condition.holds, read);
        return std::ranges::any_of(read, [&](const Value* x) { return x->is_input() && !needed.contains(x); });
      });
    }
    if (machine_.conditions.empty()) return;
    Builder b = machine_.builder;
    b.origin = std::make_shared<const Origin>("guards", "export::guards");
    Values conditions;
    Strings texts;
    for (const auto& [text, holds] : machine_.conditions) {
      conditions.push_back(holds);
      texts.push_back(text);
    }
    results = stop_unless(b, all_hold(b, conditions), fmt::to_string(fmt::join(texts, " and ")), results);
    for (size_t i = 0; i < results.size(); ++i) outputs_[i].second = results[i];
    record_conditions(model_, texts);
  }

  /// State that no output depends on is left out.
  void publish(const Values& saved, const Values& next) {
    require(!outputs_.empty(), "the module returns no tensor");
    check_conditions();
    for (Value* input : graph_.inputs()) {
      const bool is_cut_point = std::ranges::contains(std::views::keys(evaluation_.cut_points), input->name);
      if (!is_cut_point && !std::ranges::contains(arguments_, input)) continue;
      inputs_.push_back(input);
      names_.insert(input->name);
    }
    std::unordered_set<const Value*> needed;
    for (const auto& [name, value] : outputs_) {
      graph_.add_output(value, {.name = unique(name)});
      collect_sources(value, needed);
    }
    for (size_t before = 0; std::exchange(before, needed.size()) != needed.size();) {
      for (size_t i = 0; i < fed_.size(); ++i) {
        if (needed.contains(fed_[i])) collect_sources(next[i], needed);
      }
    }
    std::vector<State> states;
    for (size_t i = 0; i < fed_.size(); ++i) {
      if (!needed.contains(fed_[i])) continue;
      Value* input = inputs_.emplace_back(fed_[i]);
      require(input->has_rank(),
              "the rank of its state '{}' changes between calls; --freeze-state converts the first call", input->name);
      input->name = unique(input->name);
      const std::string output = unique(next_state_name(input->name));
      graph_.add_output(next[i], {.name = output});
      states.push_back({input->name, output, saved[i]});
    }
    announce_state(states);
  }

  const Module& module_;
  const Evaluation& evaluation_;
  Model model_;
  Graph& graph_;
  Values arguments_;
  Machine machine_;
  Values fed_;
  Values inputs_;
  NamedValues outputs_;
  std::set<std::string> names_;
};

class ModuleProgram : public Program {
 public:
  ModuleProgram(std::unique_ptr<Module> module, TrainingMode training_mode)
      : module_(std::move(module)), training_mode_(training_mode) {}

  Model interface() const override {
    Model model;
    for (const Input& input : module_->inputs) model.graph->add_output(model.graph->add_input(input.name, input.type));
    return model;
  }
  void complete(Graph& interface, const Evaluation& evaluation) const override {
    infer_inputs_from_use(*module_, interface, evaluation);
  }
  Model evaluate(const Graph& interface, const Evaluation& evaluation) const override {
    module_->check(interface.outputs());
    Run run(*module_, interface, evaluation, training_mode_ == TrainingMode::Keep);
    Model model = run.finish();
    if (training_mode_ == TrainingMode::Undecided && run.has_left_training())
      require_mode_is_irrelevant(model, [&] { return Run(*module_, interface, evaluation, true).finish(); });
    model.metadata.insert(model.metadata.end(), module_->metadata.begin(), module_->metadata.end());
    return model;
  }
  bool is_specialised() const override { return module_->is_specialised; }

 private:
  std::unique_ptr<Module> module_;
  TrainingMode training_mode_;
};

}  // namespace

Values copy_interface(const Graph& interface, Graph& graph) {
  ValueMap map;
  for (const Value* input : interface.inputs()) map[input] = graph.add_input(input->name, input->type);
  return clone_body(interface, graph, nullptr, map);
}

Data arguments_for(const Module& module, Machine& machine, const Values& values) {
  Data arguments;
  for (const auto& [input, value] : std::views::zip(module.inputs, values)) {
    arguments.push_back(input.is_number ? Datum::of(machine.builder.cast(value, input.type.dtype))
                                        : machine.tensor(value, Layout::Contiguous));
  }
  return arguments;
}

std::unique_ptr<Program> program_of(std::unique_ptr<Module> module, TrainingMode training_mode) {
  return std::make_unique<ModuleProgram>(std::move(module), training_mode);
}

}  // namespace netgraft::torch
