#include "formats/torch/read/state_dict.hpp"

#include "formats/torch/read/pickle.hpp"
#include "platform/error.hpp"

namespace netgraft::torch {
namespace {

/// The old format is five pickles: a fixed number, a version, facts of the machine, the object, and the names of its
/// storages. Each of those follows, after the number of its elements.
class OldCheckpoint {
 public:
  explicit OldCheckpoint(FileRange file) : rest_(std::move(file)) {}

  Folder as_folder() {
    next_pickle();
    next_pickle();
    const Datum machine = next_pickle();
    const Datum* is_little_endian = machine.is(Kind::Dict) ? machine.find("little_endian") : nullptr;
    require(is_little_endian != nullptr && *is_little_endian == Datum::of(true),
            "it is no file of torch.save, or one from a big-endian machine");
    std::map<std::string, FileRange> entries{{"data.pkl", rest_}};
    next_pickle();
    for (const Datum& key : next_pickle().items()) {
      const std::string entry = "data/" + key.text();
      require(types_.contains(entry), "no tensor has the storage '{}'", key.text());
      const auto count = load<int64_t>(take(sizeof(int64_t)).read().data());
      entries[entry] = take(byte_size(types_.at(entry), Ints{count}));
    }
    return Folder(std::move(entries));
  }

 private:
  FileRange take(uint64_t size) {
    FileRange taken = rest_.part(0, size);
    rest_ = rest_.part(size, rest_.size() - size);
    return taken;
  }

  Datum next_pickle() {
    Storages storages(Folder({{"data.pkl", rest_}}), heap_, scratch_);
    storages.skips_content = true;
    const Unpickled content = unpickle(storages, "data");
    types_.merge(storages.types);
    take(content.size);
    return content.root;
  }

  FileRange rest_;
  Heap heap_;
  Graph scratch_;
  std::map<std::string, DType> types_;
};

}  // namespace

NamedTensors read_state_dict(const FileRange& file) {
  const auto folder = ZipArchive::starts_one(file.read().view) ? Folder::holding(ZipArchive(file), "data.pkl")
                                                               : OldCheckpoint(file).as_folder();
  require(folder.has_value(), "the archive is none of torch.save's");
  Heap heap;
  Graph graph;
  Storages storages(*folder, heap, graph);
  const Datum root = unpickle(storages, "data").root;
  require(root.is(Kind::Dict), "it holds {}, and no state_dict", root.kind);
  NamedTensors tensors;
  for (const auto& [key, item] : std::views::zip(root.cell->content.keys, root.items())) {
    require(item.is(Kind::Tensor) && item.cell->content.value->constant, "its entry '{}' is no plain tensor{}",
            key.text(), item.is(Kind::Failed) ? ": " + item.cell->text : "");
    tensors.emplace_back(key.text(), *item.cell->content.value->constant);
  }
  return tensors;
}

}  // namespace netgraft::torch
