// A source is translated at the old sizes, and then at the new ones. Each node of the second translation is compared
// with its counterpart and repaired as it is made, so no translator ever builds on an old size.
#include <algorithm>
#include <ranges>

#include "builder/watcher.hpp"
#include "surgery/shape_repair/resizable.hpp"

namespace netgraft::shape_repair {
namespace {

/// By the source's node and the ONNX operator, in the order of their making.
using Recording = std::unordered_map<std::string, std::vector<Snapshot>>;

/// No operator stands for the source's node as a whole.
std::string key_of(const Origin* origin, std::string_view op) {
  return origin == nullptr ? std::string(op) : fmt::format("{} {} {}", op, origin->op, origin->name);
}

constexpr std::string_view kStatedResize = "stated resize";
constexpr size_t kSizesOperand = 3;

/// What the source asks for as a node, which the caller erases again. Null if too little is known of it.
Node* stated_resize(Builder& b, Value* image, Value* sizes) {
  const auto listed = elements_of(sizes);
  if (!image->has_rank() || !listed || std::ssize(*listed) != image->rank() - 2) return nullptr;
  Value* target = b.concat({b.sizes_of(image, {0, 1}), b.cast(sizes, DType::Int64)}, 0);
  return b.begin("Resize", {image, nullptr, nullptr, target}, 1);
}

class Recorder : public LoweringWatcher {
 public:
  explicit Recorder(Recording& recording) : recording_(recording) {}

  void before_inference(Node& /*node*/) override {}
  void after_inference(const Node& node) override {
    recording_[key_of(node.origin.get(), node.op)].push_back(snapshot_of(node, kLoweringOpset));
  }
  void after_translation(const std::shared_ptr<const Origin>& origin, const Values& operands,
                         const Values& results) override {
    recording_[key_of(origin.get(), "")].push_back(
        {.inputs = snapshots_of(operands, kLoweringOpset), .outputs = snapshots_of(results, kLoweringOpset)});
  }
  Value* before_resizing(Builder& b, Value* image, Value* sizes) override {
    const Watching unwatched(nullptr);
    if (Node* resize = stated_resize(b, image, sizes)) {
      resize->output()->type.shape = elements_of(resize->input(kSizesOperand));
      recording_[key_of(b.origin.get(), kStatedResize)].push_back(snapshot_of(*resize, kLoweringOpset));
      b.graph().erase(*resize);
    }
    return sizes;
  }

 private:
  Recording& recording_;
};

class Repairer : public LoweringWatcher {
 public:
  Repairer(const Recording& recording, SizeRepair& repair) : recording_(recording), repair_(repair) {}

  void before_inference(Node& node) override {
    change_.reset();
    const Snapshot* old = counterpart(key_of(node.origin.get(), node.op), node.inputs());
    if (old == nullptr) return;
    const Watching unwatched(nullptr);
    repair_.repair(change_.emplace(node, *old, kLoweringOpset));
  }
  void after_inference(const Node& /*node*/) override {
    if (change_) repair_.note_results(*change_);
  }
  void after_translation(const std::shared_ptr<const Origin>& origin, const Values& operands,
                         const Values& results) override {
    const Snapshot* old = counterpart(key_of(origin.get(), ""), operands);
    if (old == nullptr || origin == nullptr) return;
    Node source;
    source.origin = origin;
    repair_.check_operator(source, *old, operands, results);
  }
  Value* before_resizing(Builder& b, Value* image, Value* sizes) override {
    const Watching unwatched(nullptr);
    Node* resize = stated_resize(b, image, sizes);
    if (resize == nullptr) return sizes;
    const Snapshot* old = counterpart(key_of(b.origin.get(), kStatedResize), resize->inputs());
    const size_t repairs = repair_.repairs;
    if (old != nullptr && !repair_.is_kept(*resize)) repair_resize(repair_, {*resize, *old, kLoweringOpset});
    Value* target = resize->input(kSizesOperand);
    b.graph().erase(*resize);
    return repair_.repairs == repairs ? sizes : b.cast(b.slice(target, 0, 2), sizes->dtype());
  }

 private:
  /// A translator may take another way at the new sizes, and the body of a loop may be translated more often. So the
  /// search starts at the next in order, and takes the first with operands of the same ranks.
  const Snapshot* counterpart(const std::string& key, const Values& operands) {
    constexpr size_t kMostSkipped = 8;
    const auto recorded = recording_.find(key);
    if (recorded == recording_.end()) return nullptr;
    const std::vector<Snapshot>& candidates = recorded->second;
    const auto has_same_rank = [](const Value* value, const ValueSnapshot& old) {
      return value == nullptr || !value->has_rank() || !old.shape || old_shape_of(value, old) != nullptr;
    };
    size_t& next = positions_[key];
    for (size_t skipped = 0; skipped < std::min(kMostSkipped, candidates.size()); ++skipped) {
      const Snapshot& candidate = candidates[(next + skipped) % candidates.size()];
      if (!std::ranges::equal(operands, candidate.inputs, has_same_rank)) continue;
      next += skipped + 1;
      return &candidate;
    }
    return nullptr;
  }

  const Recording& recording_;
  SizeRepair& repair_;
  std::unordered_map<std::string, size_t> positions_;
  std::optional<NodeChange> change_;
};

class ResizableSource : public Resizable {
 public:
  explicit ResizableSource(const Lower& lower) : lower_(lower) {}

  bool is_translated() const override { return true; }

  Model at_old_sizes(const std::vector<Type>& inputs) override {
    recording_.clear();
    Recorder recorder(recording_);
    const Watching watching(&recorder);
    return lower_(inputs);
  }

  Model repaired(const std::vector<Type>& inputs, SizeRepair& repair) override {
    Repairer repairer(recording_, repair);
    const Watching watching(&repairer);
    return lower_(inputs);
  }

 private:
  const Lower& lower_;
  Recording recording_;
};

}  // namespace

std::unique_ptr<Resizable> resizable_source(const Lower& lower) { return std::make_unique<ResizableSource>(lower); }

}  // namespace netgraft::shape_repair
