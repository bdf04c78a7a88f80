#include "formats/torch/read/pickle.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <ranges>
#include <unordered_map>

#include "formats/torch/read/quantized.hpp"
#include "platform/error.hpp"

namespace netgraft::torch {
namespace {

Ints integers_of(const Datum& list) {
  Ints numbers;
  for (const Datum& item : list.items()) numbers.push_back(item.known_integer());
  return numbers;
}

/// A function whose result is, for our purposes, its first argument.
struct Wrapper {
  std::string_view name;
  size_t most_arguments;
};

/// The other arguments are a static type, the index of a device, and what only Python and gradients need.
constexpr auto kWrappers = std::to_array<Wrapper>({
    {"torch.jit._pickle.build_boollist", 1},
    {"torch.jit._pickle.build_doublelist", 1},
    {"torch.jit._pickle.build_intlist", 1},
    {"torch.jit._pickle.build_tensorlist", 1},
    {"torch.jit._pickle.restore_type_tag", 2},
    {"torch.device", 2},
    {"torch._utils._rebuild_parameter", 3},
    {"torch._utils._rebuild_parameter_with_state", 4},
});

/// What an object gets besides its state stays in it, without a name, so that its reader sees it.
void add_unnamed(const Datum& object, const Data& items) {
  Content& content = object.cell->content;
  content.items.insert(content.items.end(), items.begin(), items.end());
  content.keys.resize(content.items.size(), Datum::none());
}

class Unpickler {
 public:
  Unpickler(Storages& storages, const std::string& name)
      : storages_(storages),
        heap_(storages.heap()),
        name_(name),
        bytes_(storages.folder().entry(name + ".pkl").read()),
        rest_(bytes_.view) {}

  Unpickled run() {
    for (char code = take(1)[0]; code != '.'; code = take(1)[0]) {
      heap_.spend(1);
      if (!push_plain(code) && !build_container(code)) run_other(code);
    }
    result_.root = pop();
    result_.size = bytes_.size() - rest_.size();
    return std::move(result_);
  }

 private:
  std::string_view take(uint64_t count) {
    require(count <= rest_.size(), "it ends too early");
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }
  template <typename T>
  T number() {
    return load<T>(take(sizeof(T)).data());
  }
  std::string line() { return std::string(take(std::min(rest_.find('\n'), rest_.size()) + 1)); }

  Datum& top() {
    require(!stack_.empty(), "its stack runs empty");
    return stack_.back();
  }
  Datum pop() {
    const Datum last = top();
    stack_.pop_back();
    return last;
  }
  Data pop(size_t count) {
    require(count <= stack_.size(), "its stack runs empty");
    Data items(stack_.end() - count, stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }
  Data pop_to_mark() {
    require(!marks_.empty(), "it lacks a mark");
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return pop(count);
  }
  bool push(const Datum& datum) {
    stack_.push_back(datum);
    return true;
  }
  bool push_text(uint64_t size) { return push(heap_.text(std::string(take(size)))); }

  Datum long_integer(std::string_view digits) {
    if (digits.size() > sizeof(int64_t)) return heap_.failed("an integer has more than 64 bits");
    int64_t value = !digits.empty() && static_cast<signed char>(digits.back()) < 0 ? -1 : 0;
    std::memcpy(&value, digits.data(), digits.size());
    return Datum::of(value);
  }

  bool push_plain(char code) {
    switch (code) {
      case 'N':
        return push(Datum::none());
      case '\x88':
      case '\x89':
        return push(Datum::of(code == '\x88'));
      case 'J':
        return push(Datum::of(int64_t{number<int32_t>()}));
      case 'K':
        return push(Datum::of(int64_t{number<uint8_t>()}));
      case 'M':
        return push(Datum::of(int64_t{number<uint16_t>()}));
      case '\x8a':
        return push(long_integer(take(number<uint8_t>())));
      case 'G':
        return push(Datum::of(std::bit_cast<double>(std::byteswap(number<uint64_t>()))));
      case 'X':
      case 'T':
      case 'B':
        return push_text(number<uint32_t>());
      case 'U':
      case 'C':
      case '\x8c':
        return push_text(number<uint8_t>());
      default:
        return false;
    }
  }

  bool append(const Data& items) {
    require(top().is(Kind::List) || top().is(Kind::Object), "it appends to {}", top().kind);
    if (top().is(Kind::Object)) {
      add_unnamed(top(), items);
    } else {
      std::ranges::copy(items, std::back_inserter(top().cell->content.items));
    }
    return true;
  }
  bool set_items(const Data& pairs) {
    require((top().is(Kind::Dict) || top().is(Kind::Object)) && pairs.size() % 2 == 0, "it sets items of {}",
            top().kind);
    if (top().is(Kind::Object)) return append(pairs);
    Content& content = top().cell->content;
    for (size_t i = 0; i < pairs.size(); i += 2) {
      content.keys.push_back(pairs[i]);
      content.items.push_back(pairs[i + 1]);
    }
    return true;
  }

  bool build_container(char code) {
    switch (code) {
      case ')':
        return push(heap_.tuple({}));
      case '\x85':
      case '\x86':
      case '\x87':
        return push(heap_.tuple(pop(code - '\x84')));
      case 't':
        return push(heap_.tuple(pop_to_mark()));
      case ']':
      case '\x8f':
        return push(heap_.list({}));
      case '}':
        return push(heap_.compound(Kind::Dict, {}));
      case 'a':
        return append(pop(1));
      case 'e':
      case '\x90':
        return append(pop_to_mark());
      case 's':
        return set_items(pop(2));
      case 'u':
        return set_items(pop_to_mark());
      default:
        return false;
    }
  }

  void recall(uint32_t index) {
    require(memo_.contains(index), "it recalls what it never stored");
    push(memo_.at(index));
  }

  void run_other(char code) {
    switch (code) {
      case '\x80':
        take(1);
        break;  // The protocol.
      case '\x95':
        take(8);
        break;  // The size of a frame.
      case '(':
        marks_.push_back(stack_.size());
        break;
      case 'q':
        memo_[number<uint8_t>()] = top();
        break;
      case 'r':
        memo_[number<uint32_t>()] = top();
        break;
      case '\x94':
        memo_.emplace(memo_.size(), top());
        break;
      case 'h':
        recall(number<uint8_t>());
        break;
      case 'j':
        recall(number<uint32_t>());
        break;
      case 'Q':
        top();
        break;  // A storage is read when a tensor names it.
      case 'c': {
        std::string name = line();
        name.back() = '.';
        (name += line()).pop_back();
        push(heap_.text(name, Kind::Global));
        break;
      }
      case '\x93': {
        const Data parts = pop(2);
        push(heap_.text(parts[0].text() + "." + parts[1].text(), Kind::Global));
        break;
      }
      case 'R':
      case '\x81': {
        const Data call = pop(2);
        push(rebuilt(call[0], call[1]));
        break;
      }
      case 'b':
        set_state(pop());
        break;
      default:
        fail("its opcode {:#04x} is not supported", static_cast<uint8_t>(code));
    }
  }

  /// The state of a dict is not its items: a state_dict has its modules' versions there.
  void set_state(const Datum& state) {
    require(top().is(Kind::Object) || top().is(Kind::Dict) || top().is(Kind::Failed),
            "it gives a state to {}, which is not supported", top().kind);
    if (top().is(Kind::Object)) result_.states.emplace_back(top(), state);
  }

  /// The arguments are the storage, offset, sizes and strides, two that concern gradients, and the metadata.
  Datum tensor(const Data& arguments) {
    constexpr size_t kMetadata = 6;
    constexpr size_t kStorageFields = 5;
    require(arguments.size() >= 4 && arguments[0].items().size() >= 3, "a tensor lacks its storage");
    const Data& storage = arguments[0].items();
    // The format before 1.6 has a field for views of storages, which nothing has made since 0.4.
    const bool has_empty_view = storage.size() == kStorageFields + 1 && storage.back().is(Kind::None);
    if (arguments.size() > kMetadata + 1 || (storage.size() > kStorageFields && !has_empty_view))
      return heap_.failed("a tensor is saved with more arguments than netgraft knows, and they may change its values");
    const std::string type = storage[1].is(Kind::Global) ? storage[1].cell->text : "";
    const auto dtype = dtype_of_storage(type.substr(type.rfind('.') + 1));
    if (!dtype) return heap_.failed(fmt::format("tensors in a {} are not supported", type));
    // Mobile archives keep the storages that several pickles share in a folder of their own.
    const std::string shared = ".data/" + storage[2].text();
    Placement placement{storages_.folder().has(shared) ? shared : name_ + "/" + storage[2].text(), *dtype,
                        integers_of(arguments[2]), integers_of(arguments[3]), arguments[1].known_integer()};
    if (arguments.size() <= kMetadata || arguments[kMetadata].is(Kind::None)) return storages_.tensor(placement);

    const Datum& metadata = arguments[kMetadata];
    require(metadata.is(Kind::Dict), "a tensor has {} for its metadata", metadata.kind);
    for (const auto& [key, value] : std::views::zip(metadata.cell->content.keys, metadata.items())) {
      if (key.text() == "conj" && value == Datum::of(true)) {
        placement.is_conjugated = true;
      } else if (key.text() == "neg" && value == Datum::of(true)) {
        placement.is_negated = true;
      } else {
        return heap_.failed(
            fmt::format("a tensor is saved with {}={}, which is not supported", key.text(), to_string(value)));
      }
    }
    return storages_.tensor(placement);
  }

  /// The arguments are those of tensor() up to the strides, and then the scheme with its parameters.
  Datum quantized_tensor(const Data& arguments) {
    require(arguments.size() >= 5 && arguments[4].items().size() >= 3, "a quantised tensor lacks its scale");
    const Data& parameters = arguments[4].items();
    const std::string scheme = parameters[0].is(Kind::Global) ? parameters[0].cell->text : "";
    const bool has_channels = scheme == "torch.per_channel_affine" && parameters.size() == 4;
    if (!has_channels && scheme != "torch.per_tensor_affine")
      return heap_.failed(fmt::format("tensors that are quantised as {} are not supported", scheme));
    const Datum integers = tensor({arguments.begin(), arguments.begin() + 4});
    if (!integers.is(Kind::Tensor)) return heap_.failed("tensors of that quantised type are not supported");
    return Quantized{integers, parameters[1], parameters[2], has_channels ? parameters[3] : Datum::none()}.datum(heap_);
  }

  /// A subclass such as torchao's, which wraps plain tensors. The arguments are its maker, class, sizes and attributes.
  Datum wrapper_tensor(const Data& arguments) {
    const bool is_wrapper = arguments.size() == 4 && arguments[0].is(Kind::Global) && arguments[3].is(Kind::Dict) &&
                            arguments[0].cell->text == "torch._utils._rebuild_wrapper_subclass";
    return is_wrapper ? arguments[3]
                      : heap_.failed("subclasses of Tensor with a storage of their own are not supported");
  }

  /// Python 2 passes the items as a list of pairs, and Python 3 sets them afterwards.
  Datum ordered_dict(const Data& arguments) {
    require(arguments.size() <= 1, "it makes a dict of {} arguments", arguments.size());
    Data keys;
    Data items;
    for (const Datum& pair : arguments.empty() ? Data() : arguments[0].items()) {
      heap_.spend(1);
      require(pair.items().size() == 2, "it makes a dict of items that are no pairs");
      keys.push_back(pair.items()[0]);
      items.push_back(pair.items()[1]);
    }
    return heap_.compound(Kind::Dict, items, keys);
  }

  Datum rebuilt(const Datum& callable, const Datum& arguments) {
    const std::string name = callable.is(Kind::Global) ? callable.cell->text : "";
    // TorchScript calls an enum with its bare value.
    if (!arguments.is(Kind::Tuple)) return arguments;
    const Data& items = arguments.items();
    if (name == "torch._utils._rebuild_tensor_v2" || name == "torch._utils._rebuild_tensor") return tensor(items);
    if (name == "torch._utils._rebuild_qtensor") return quantized_tensor(items);
    if (name == "torch._tensor._rebuild_from_type_v2") return wrapper_tensor(items);
    if (name == "collections.OrderedDict") return ordered_dict(items);
    if (const auto* wrapper = std::ranges::find(kWrappers, name, &Wrapper::name); wrapper != kWrappers.end()) {
      if (!items.empty() && items.size() <= wrapper->most_arguments) return items[0];
      return heap_.failed(fmt::format("{} is not supported with {} arguments", name, items.size()));
    }
    if (name.starts_with("torch._utils._rebuild")) {
      return heap_.failed(fmt::format(
          "sparse and other special tensors are not supported ({}); export the model with plain weights", name));
    }
    const Datum object = heap_.compound(Kind::Object, {});
    object.cell->text = name;
    add_unnamed(object, items);
    return object;
  }

  Storages& storages_;
  Heap& heap_;
  const std::string& name_;
  Bytes bytes_;
  std::string_view rest_;
  Data stack_;
  std::vector<size_t> marks_;
  std::unordered_map<uint32_t, Datum> memo_;
  Unpickled result_;
};

}  // namespace

Unpickled unpickle(Storages& storages, const std::string& name) {
  return in_context([&] { return fmt::format("{}.pkl can't be read", name); },
                    [&] { return Unpickler(storages, name).run(); });
}

}  // namespace netgraft::torch
