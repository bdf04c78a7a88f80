// The bridge between the public handles and the IR.
#pragma once

#include <netgraft/netgraft.hpp>

#include "builder/builder.hpp"
#include "frontend/lowering.hpp"
#include "support/options.hpp"

namespace netgraft::api {

struct Builder::State {
  netgraft::Builder builder;
};

struct Access {
  static Value wrap(netgraft::Value* value);
  static std::vector<Value> wrap(const Values& values);
  static Node wrap(netgraft::Node* node) { return Node(node); }
  static Builder wrap(const netgraft::Builder& builder);
  static Attributes wrap(const netgraft::Attributes& attributes);

  /// Throws if it is an input that is left out.
  static netgraft::Value& unwrap(Value value);
  static Values unwrap(const std::vector<Value>& values);
  static netgraft::Node& unwrap(Node node) { return *node.node_; }
};

/// Throws UsageError for an option that the table lacks, or that has too few or too many values.
void set_options(OptionTable& table, const Options& options);

/// Runs `work`, and turns what it throws into the public Error.
template <typename Work>
decltype(auto) guarded(const Work& work) {
  try {
    return work();
  } catch (const UnsupportedOperators& cause) {
    Error error(cause.what());
    for (const auto& entry : cause.operators) error.unsupported.push_back({entry.op, entry.count, entry.example});
    throw Error(error);
  } catch (const netgraft::Error& cause) {
    throw Error(cause.what());
  } catch (const UsageError& cause) {
    throw Error(cause.what());
  } catch (const InstallationError& cause) {
    throw Error(cause.what());
  } catch (const std::filesystem::filesystem_error& cause) {
    throw Error(cause.what());
  }
}

}  // namespace netgraft::api
