#include "formats/tflite/write/buffers.hpp"
#include "support/indexed.hpp"

#include <ranges>

namespace netgraft::tflite {
namespace {

constexpr uint64_t kAlignment = 16;

/// With room for a vector's length before it.
uint64_t next_place(uint64_t end) { return (end + sizeof(uint32_t) + kAlignment - 1) / kAlignment * kAlignment; }

}  // namespace

uint32_t Buffers::add(const Tensor& content) {
  if (content.count() == 0) return 0;
  const size_t fingerprint = content.fingerprint();
  for (auto [entry, end] = by_fingerprint_.equal_range(fingerprint); entry != end; ++entry) {
    if (contents_[entry->second - 1] == content) return entry->second;
  }
  contents_.push_back(content);
  bytes_ = next_place(bytes_) + content.byte_size();
  return by_fingerprint_.emplace(fingerprint, contents_.size())->second;
}

bool Buffers::need_offsets() const {
  constexpr uint64_t kRoomForTables = 64 << 20;
  return bytes_ + kRoomForTables > FLATBUFFERS_MAX_BUFFER_SIZE;
}

std::vector<flatbuffers::Offset<fb::Buffer>> Buffers::add_tables(flatbuffers::FlatBufferBuilder& builder) const {
  // Number 0 is for tensors that have none. The places are filled in by write().
  std::vector tables{fb::CreateBuffer(builder)};
  for (const Tensor& content : contents_) {
    if (need_offsets()) {
      tables.push_back(fb::CreateBuffer(builder, 0, 1, content.byte_size()));
    } else {
      const flatbuffers::uoffset_t start = builder.StartTable();
      builder.AddElement<uint32_t>(fb::Buffer::VT_DATA, 1);
      tables.emplace_back(builder.EndTable(start));
    }
  }
  return tables;
}

uint64_t Buffers::write(flatbuffers::FlatBufferBuilder& builder, const Path& path) const {
  uint8_t* start = builder.GetBufferPointer();
  const auto* tables = reinterpret_cast<const flatbuffers::Vector<flatbuffers::Offset<flatbuffers::Table>>*>(
      fb::GetModel(start)->buffers());
  std::vector<uint64_t> places;
  uint64_t end = builder.GetSize();
  for (const auto& [index, content] : indexed(contents_)) {
    const uint64_t place = places.emplace_back(next_place(end));
    end = place + content.byte_size();
    const ptrdiff_t field =
        tables->Get(index + 1)->GetAddressOf(need_offsets() ? fb::Buffer::VT_OFFSET : fb::Buffer::VT_DATA) - start;
    if (need_offsets()) {
      flatbuffers::WriteScalar(start + field, place);
    } else {
      flatbuffers::WriteScalar(start + field, static_cast<uint32_t>(place - sizeof(uint32_t) - field));
    }
  }
  OutputFile file(path);
  // XNNPACK reads a little beyond a tensor.
  file.reserve(end += kAlignment);
  file.write_at(0, {reinterpret_cast<const char*>(start), builder.GetSize()});
  for (const auto& [content, place] : std::views::zip(contents_, places)) {
    const auto length = static_cast<uint32_t>(content.byte_size());
    file.write_at(place - sizeof(length), {reinterpret_cast<const char*>(&length), sizeof(length)});
    content.stream_in_parallel(
        [&, at = place](std::string_view piece, uint64_t offset) { file.write_at(at + offset, piece); });
  }
  file.commit();
  return end;
}

}  // namespace netgraft::tflite
