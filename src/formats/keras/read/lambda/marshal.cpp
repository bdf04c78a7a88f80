// Python's marshal format. It states no version, so that is told from the layout of the code object and its bytecode.
#include <algorithm>
#include <bit>

#include "formats/keras/read/lambda/code.hpp"

namespace netgraft::keras::python {
namespace {

constexpr uint8_t kIsReferenced = 0x80;
constexpr const char* kDamagedCode = "its bytecode is damaged";

uint8_t type_code(char byte) { return static_cast<uint8_t>(byte) & (kIsReferenced - 1U); }

class Unmarshaller {
 public:
  Unmarshaller(std::string_view bytes, Heap& heap) : rest_(bytes), heap_(heap) {
    require(!bytes.empty() && type_code(bytes[0]) == 'c', "its function is not stored as bytecode");
    // The bytecode, a string, follows 4, 5 or 6 integers.
    for (header_count_ = 4; type_code(bytes.size() > header_size() ? bytes[header_size()] : '\0') != 's';) {
      ++header_count_;
      require(header_count_ <= 6, kDamagedCode);
    }
  }

  std::deque<Code> read() {
    object(0);
    require(rest_.empty(), kDamagedCode);
    const Dialect dialect = dialect_of(codes_.front());
    for (Code& code : codes_) {
      heap_.spend(code.bytecode.size());
      decode_bytecode(code, dialect);
    }
    return std::move(codes_);
  }

 private:
  size_t header_size() const { return 1 + (4 * header_count_); }

  std::string_view take(size_t size) {
    require(size <= rest_.size(), kDamagedCode);
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  uint64_t number(size_t size) {
    uint64_t value = 0;
    for (const char byte : take(size) | std::views::reverse) value = (value << 8U) | static_cast<uint8_t>(byte);
    return value;
  }

  /// In digits of 15 bits. The sign is that of their count.
  int64_t long_integer() {
    const int64_t count = static_cast<int32_t>(number(4));
    require(std::abs(count) <= 4, "its code has an integer of more than 60 bits");
    uint64_t value = 0;
    for (uint64_t i = 0; std::cmp_less(i, std::abs(count)); ++i) value |= (number(2) & 0x7fffU) << (15 * i);
    return count < 0 ? -static_cast<int64_t>(value) : static_cast<int64_t>(value);
  }

  Object tuple(size_t count, int depth) {
    Objects items;
    while (items.size() < count) items.push_back(object(depth + 1));
    return heap_.tuple(std::move(items));
  }

  static Object earlier(const Objects& known, size_t index) {
    require(index < known.size() && !known[index].is<Unbound>(), kDamagedCode);
    return known[index];
  }

  Object object(int depth) {
    require(depth <= kDeepestNesting, "its code is nested more than {} deep", kDeepestNesting);
    heap_.spend(1);
    const char tag = take(1)[0];
    if ((static_cast<uint8_t>(tag) & kIsReferenced) == 0) return content(type_code(tag), depth);
    const size_t index = referenced_.size();
    referenced_.emplace_back(Unbound{});
    const Object result = content(type_code(tag), depth);
    referenced_[index] = result;
    return result;
  }

  Object content(uint8_t type, int depth) {
    switch (type) {
      case 'N':
        return None{};
      case '.':
        return Ellipsis{};
      case 'T':
        return true;
      case 'F':
        return false;
      case 'i':
        return int64_t{static_cast<int32_t>(number(4))};
      case 'I':
        return static_cast<int64_t>(number(8));
      case 'l':
        return long_integer();
      case 'g':
        return std::bit_cast<double>(number(8));
      case 'z':
      case 'Z':
        return take(number(1));
      case 's':
      case 'u':
      case 'a':
      case 'A':
        return take(number(4));
      case 't':
        return interned_.emplace_back(take(number(4)));
      case 'R':
        return earlier(interned_, number(4));
      case 'r':
        return earlier(referenced_, number(4));
      case ')':
        return tuple(number(1), depth);
      case '(':
        return tuple(number(4), depth);
      case 'c':
        return code(depth + 1);
      case ':':
        fail("its code is from Python 3.14 or later, and only 2.7 and 3.5 to 3.13 are read");
      case '>':
        fail("its code has a set");
      case 'y':
        fail("its code has a complex number");
      default:
        fail(kDamagedCode);
    }
  }

  std::vector<std::string_view> texts_in(const Object& tuple) {
    heap_.spend(tuple.items().size());
    std::vector<std::string_view> texts;
    for (const Object& item : tuple.items()) texts.push_back(item.text());
    return texts;
  }

  /// Up to Python 3.10. A parameter that is a cell is listed twice.
  void add_cells(Code& code, const Object& free_names, const Object& cell_names) {
    for (const std::string_view name : texts_in(cell_names)) {
      heap_.spend(code.variables.size());
      const auto place = std::ranges::find(code.variables, name) - code.variables.begin();
      code.variables_of_cells.push_back(place);
      if (place == std::ssize(code.variables)) code.variables.push_back(name);
    }
    for (const std::string_view name : texts_in(free_names)) {
      code.variables_of_cells.push_back(code.variables.size());
      code.variables.push_back(name);
      ++code.free_count;
    }
  }

  const Code* code(int depth) {
    constexpr uint64_t kHasStar = 0x4;
    constexpr uint64_t kHasDoubleStar = 0x8;
    constexpr uint64_t kIsGenerator = 0x20;
    constexpr char kFreeKind = '\x80';
    Code& code = codes_.emplace_back();
    std::vector<uint64_t> header;
    while (header.size() < header_count_) header.push_back(number(4));
    code.bytecode = object(depth).text();
    code.constants = object(depth).items();
    heap_.spend(code.constants.size());
    code.names = texts_in(object(depth));
    code.variables = texts_in(object(depth));
    const Object kinds_or_free = object(depth);
    const bool has_kinds = kinds_or_free.is<std::string_view>();
    if (has_kinds) {
      code.variable_kinds = kinds_or_free.text();
      require(code.variable_kinds.size() == code.variables.size(), kDamagedCode);
      code.free_count = std::ranges::count(code.variable_kinds, kFreeKind);
    } else {
      add_cells(code, kinds_or_free, object(depth));
    }
    object(depth);  // The file's name.
    code.name = object(depth).text();
    if (has_kinds) object(depth);  // The qualified name.
    number(4);                     // The first line.
    code.line_table = object(depth).text();
    if (has_kinds) object(depth);  // The exception handlers. What would raise is refused, so none can run.
    if (&code == &codes_.front()) is_from_311_on_ = has_kinds;

    code.positional_count = header[0];
    if (header_count_ > 4) code.keyword_only_count = header[header_count_ == 6 || has_kinds ? 2 : 1];
    code.has_star = (header.back() & kHasStar) != 0;
    code.has_double_star = (header.back() & kHasDoubleStar) != 0;
    code.is_generator = (header.back() & kIsGenerator) != 0;
    const size_t parameters =
        code.positional_count + code.keyword_only_count + (code.has_star ? 1 : 0) + (code.has_double_star ? 1 : 0);
    require(parameters + code.free_count <= code.variables.size(), kDamagedCode);
    return &code;
  }

  /// Python 3.10's line table covers all of the bytecode, and earlier ones stop where the last line starts.
  static bool covers_all_lines(const Code& code) {
    size_t covered = 0;
    for (size_t i = 0; i < code.line_table.size(); i += 2) {
      // Lengths are even. On Windows, Keras turns every backslash of the dump into a slash.
      covered += static_cast<uint8_t>(code.line_table[i] == '/' ? '\\' : code.line_table[i]);
    }
    return covered == code.bytecode.size();
  }

  Dialect dialect_of(const Code& code) const {
    constexpr char kReturnValue = 83;
    if (header_count_ == 4) return Dialect::Python27;
    if (header_count_ == 6) return covers_all_lines(code) ? Dialect::Python310 : Dialect::Python38To39;
    // Since Python 3.6 every instruction has an argument.
    if (!is_from_311_on_) return code.bytecode.ends_with(kReturnValue) ? Dialect::Python35 : Dialect::Python36To37;
    // The first instruction with the argument 0, other than one that makes a cell, is RESUME.
    constexpr uint8_t kMakeCell311 = 135;
    constexpr uint8_t kMakeCell313 = 94;
    constexpr uint8_t kResume311 = 151;
    constexpr uint8_t kResume313 = 149;
    for (size_t i = 0; i + 1 < code.bytecode.size(); i += 2) {
      const auto opcode = static_cast<uint8_t>(code.bytecode[i]);
      if (code.bytecode[i + 1] != 0 || opcode == kMakeCell311 || opcode == kMakeCell313) continue;
      if (opcode == kResume311) return Dialect::Python311To312;
      if (opcode == kResume313) return Dialect::Python313;
      break;
    }
    fail("its code is a generator, or from a Python other than 2.7 and 3.5 to 3.13");
  }

  std::string_view rest_;
  Heap& heap_;
  size_t header_count_ = 0;
  bool is_from_311_on_ = false;
  Objects referenced_;
  Objects interned_;
  std::deque<Code> codes_;
};

}  // namespace

std::deque<Code> unmarshal(std::string_view bytes, Heap& heap) { return Unmarshaller(bytes, heap).read(); }

}  // namespace netgraft::keras::python
