#include "formats/keras/read/hdf5.hpp"

#include <hdf5.h>

#include <algorithm>
#include <mutex>

#include "platform/error.hpp"
#include "platform/system.hpp"

// Linking HDF5 would load curl and OpenSSL at every start.
#define H5(function)                                                                                            \
  ([] {                                                                                                         \
    static const auto address = reinterpret_cast<decltype(&(function))>(load_symbol(NETGRAFT_HDF5, #function)); \
    return address;                                                                                             \
  }())

namespace netgraft::keras {
namespace {

constexpr int kDeepestGroup = 100;
constexpr size_t kMostObjects = 1 << 20;
constexpr uint64_t kBestDeflateRatio = 1032;

template <typename Result>
Result checked(Result result) {
  require(result >= 0, "the HDF5 content is damaged or cut short; copy or download the file again");
  return result;
}

/// Owns an identifier of any kind.
class Handle {
 public:
  explicit Handle(hid_t id) : id_(checked(id)) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { H5(H5Idec_ref)(id_); }
  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

/// The core driver asks for a buffer and fills it with a copy. These callbacks hand it the mapping instead.
hid_t open_in_place(const Bytes& content) {
  H5(H5dont_atexit)();
  checked(H5(H5open)());
  H5(H5Eset_auto2)(H5E_DEFAULT, nullptr, nullptr);
  H5(H5PLset_loading_state)(0);
  const Handle access(H5(H5Pcreate)(*static_cast<hid_t*>(load_symbol(NETGRAFT_HDF5, "H5P_CLS_FILE_ACCESS_ID_g"))));
  void* start = const_cast<char*>(content.data());
  H5FD_file_image_callbacks_t callbacks{
      .image_malloc = [](size_t, H5FD_file_image_op_t, void* image) { return image; },
      .image_memcpy = [](void* to, const void*, size_t, H5FD_file_image_op_t, void*) { return to; },
      .image_realloc = [](void*, size_t, H5FD_file_image_op_t, void*) -> void* { return nullptr; },
      .image_free = [](void*, H5FD_file_image_op_t, void*) { return 0; },
      .udata_copy = [](void* image) { return image; },
      .udata_free = [](void*) { return 0; },
      .udata = start};
  checked(H5(H5Pset_fapl_core)(access, 1, false));
  checked(H5(H5Pset_file_image_callbacks)(access, &callbacks));
  checked(H5(H5Pset_file_image)(access, start, content.size()));
  // The name must be unique among open files, and that of no file on disk.
  constexpr unsigned kReadOnly = 0;
  return H5(H5Fopen)(fmt::format("/dev/null/{}", start).c_str(), kReadOnly, access);
}

DType dtype_of(hid_t type) {
  const size_t bits = 8 * H5(H5Tget_size)(type);
  const H5T_class_t kind = H5(H5Tget_class)(type);
  // HDF5 has no such type, so Keras stores the bare bytes.
  if (kind == H5T_OPAQUE && bits == 16) return DType::BFloat16;
  const char* stem = kind == H5T_FLOAT ? "float" : H5(H5Tget_sign)(type) == H5T_SGN_NONE ? "uint" : "int";
  const auto dtype = dtype_named(fmt::format("{}{}", stem, bits));
  require((kind == H5T_FLOAT || kind == H5T_INTEGER) && dtype && H5(H5Tget_precision)(type) == bits,
          "its elements are not float16, float32, float64 or integers");
  return *dtype;
}

Ints shape_of(hid_t space) {
  require(H5(H5Sget_simple_extent_type)(space) != H5S_NULL, "it has no content");
  std::vector<hsize_t> sizes(checked(H5(H5Sget_simple_extent_ndims)(space)));
  checked(H5(H5Sget_simple_extent_dims)(space, sizes.data(), nullptr));
  return {sizes.begin(), sizes.end()};
}

/// A length, the address of a global heap, and an index in that.
constexpr size_t kHeapReferenceSize = 16;

/// A conversion that leaves the bytes as the file has them.
herr_t keep_heap_references(hid_t from, hid_t /*to*/, H5T_cdata_t* state, size_t /*count*/, size_t /*stride*/,
                            size_t /*background_stride*/, void* /*buffer*/, void* /*background*/, hid_t /*options*/) {
  return state->command != H5T_CONV_INIT || H5(H5Tget_size)(from) == kHeapReferenceSize ? 0 : -1;
}

/// Text of variable length is looked up here, because the library never returns from some damaged heaps.
std::string heap_text(const FileRange& file, const char* reference) {
  constexpr uint64_t kHeaderSize = 16;
  const auto length = load<uint32_t>(reference);
  const auto address = load<uint64_t>(reference + 4);
  if (length == 0) return "";
  const Bytes header = file.part(address, kHeaderSize).read();
  require(header.view.starts_with("GCOL"), "the HDF5 content is damaged; copy or download the file again");
  const FileRange heap = file.part(address, load<uint64_t>(header.data() + 8));
  for (uint64_t offset = kHeaderSize;;) {
    const Bytes entry = heap.part(offset, kHeaderSize).read();
    const FileRange content = heap.part(offset + kHeaderSize, load<uint64_t>(entry.data() + 8));
    if (load<uint16_t>(entry.data()) == load<uint32_t>(reference + 12))
      return std::string(content.part(0, length).read().view);
    offset += kHeaderSize + ((content.size() + 7) / 8 * 8);
  }
}

}  // namespace

struct Hdf5File::Image {
  explicit Image(FileRange range) : file(std::move(range)), bytes(file.read()), id(open_in_place(bytes)) {}
  /// The library doesn't say which pages it reads, so all are released when the result is dropped.
  Bytes visit() const { return file.read(); }

  FileRange file;
  Bytes bytes;
  Handle id;
};

Hdf5File::Hdf5File(FileRange file) {
  require(starts_one(file.read().view), "this is not an HDF5 file");
  image_ = std::make_shared<Image>(std::move(file));
  objects_[""] = {.stored_path = "/"};
  list("", 0);
}

void Hdf5File::list(const std::string& path, int depth) {
  require(depth < kDeepestGroup && objects_.size() < kMostObjects, "the HDF5 groups nest without end");
  const std::string stored = objects_.at(path).stored_path;
  const Handle group(H5(H5Gopen2)(image_->id, stored.c_str(), H5P_DEFAULT));
  Strings names;
  const auto note = [](hid_t, const char* name, const H5L_info2_t* link, void* found) {
    if (link->type == H5L_TYPE_HARD) static_cast<Strings*>(found)->emplace_back(name);
    return 0;
  };
  checked(H5(H5Literate2)(group, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, note, &names));
  for (const std::string& name : names) {
    require(!name.empty() && !name.contains('/'), "an HDF5 object has the name '{}'", name);
    const Bytes visit = image_->visit();
    H5O_info2_t info{};
    checked(H5(H5Oget_info_by_name3)(group, name.c_str(), &info, H5O_INFO_BASIC, H5P_DEFAULT));
    std::string child = path.empty() ? name : fmt::format("{}/{}", path, name);
    std::ranges::replace(child, '\\', '/');
    objects_[child] = {fmt::format("{}/{}", stored, name), info.type == H5O_TYPE_DATASET};
    if (info.type == H5O_TYPE_GROUP) list(child, depth + 1);
  }
}

Strings Hdf5File::paths_below(const std::string& group) const {
  const std::string prefix = group.empty() ? "" : group + '/';
  Strings paths;
  for (auto entry = objects_.upper_bound(prefix); entry != objects_.end() && entry->first.starts_with(prefix);
       ++entry) {
    paths.push_back(entry->first);
  }
  return paths;
}

bool Hdf5File::is_dataset(const std::string& path) const {
  const auto found = objects_.find(path);
  return found != objects_.end() && found->second.is_dataset;
}

Strings Hdf5File::texts(const std::string& path, const std::string& attribute) const {
  const auto found = objects_.find(path);
  if (found == objects_.end()) return {};
  const Bytes visit = image_->visit();
  const char* stored = found->second.stored_path.c_str();
  if (checked(H5(H5Aexists_by_name)(image_->id, stored, attribute.c_str(), H5P_DEFAULT)) == 0) return {};
  const Handle handle(H5(H5Aopen_by_name)(image_->id, stored, attribute.c_str(), H5P_DEFAULT, H5P_DEFAULT));
  const Handle type(H5(H5Aget_type)(handle));
  const auto count = static_cast<size_t>(checked(H5(H5Sget_simple_extent_npoints)(Handle(H5(H5Aget_space)(handle)))));
  // An empty list is stored as one of floats.
  if (count == 0) return {};
  const size_t width = H5(H5Tget_size)(type);
  require(H5(H5Tget_class)(type) == H5T_STRING && width <= image_->bytes.size() / count,
          "the HDF5 attribute '{}' is not text", attribute);
  Strings texts;
  if (checked(H5(H5Tis_variable_str)(type)) != 0) {
    const Handle raw(H5(H5Tcreate)(H5T_OPAQUE, kHeapReferenceSize));
    [[maybe_unused]] static const herr_t kRegistered =
        checked(H5(H5Tregister)(H5T_PERS_SOFT, "heap reference", type, raw, keep_heap_references));
    std::string references(count * kHeapReferenceSize, '\0');
    checked(H5(H5Aread)(handle, raw, references.data()));
    for (size_t i = 0; i < count; ++i) texts.push_back(heap_text(image_->file, &references[i * kHeapReferenceSize]));
    return texts;
  }
  std::string padded(count * width, '\0');
  checked(H5(H5Aread)(handle, type, padded.data()));
  for (size_t i = 0; i < count; ++i) {
    const std::string_view text = std::string_view(padded).substr(i * width, width);
    texts.emplace_back(text.substr(0, text.find('\0')));
  }
  return texts;
}

Tensor Hdf5File::dataset(const std::string& path) const {
  require(is_dataset(path), "it is missing, or is a link, which netgraft doesn't follow");
  const Bytes visit = image_->visit();
  const std::string& stored = objects_.at(path).stored_path;
  const Handle handle(H5(H5Dopen2)(image_->id, stored.c_str(), H5P_DEFAULT));
  const Handle creation(H5(H5Dget_create_plist)(handle));
  const H5D_layout_t layout = H5(H5Pget_layout)(creation);
  require(layout != H5D_VIRTUAL && H5(H5Pget_external_count)(creation) == 0,
          "it is stored in another file, which netgraft doesn't follow");
  const Handle type(H5(H5Dget_type)(handle));
  const DType dtype = dtype_of(type);
  const Ints shape = shape_of(Handle(H5(H5Dget_space)(handle)));
  const uint64_t size = byte_size(dtype, shape);
  if (size == 0) return Tensor::from_bytes(dtype, shape, {});
  H5D_space_status_t status{};
  checked(H5(H5Dget_space_status)(handle, &status));
  require(status == H5D_SPACE_STATUS_ALLOCATED && size / kBestDeflateRatio <= image_->bytes.size(),
          "its content was not written in full");
  if (layout == H5D_CONTIGUOUS && (dtype == DType::BFloat16 || H5(H5Tget_order)(type) == H5T_ORDER_LE)) {
    return Tensor::from_file(dtype, shape, image_->file.part(H5(H5Dget_offset)(handle), size));
  }
  return Tensor::computed(dtype, shape, {}, [image = image_, stored](char* out) {
    // Tensors are written on several threads.
    static std::mutex library;
    const std::scoped_lock lock(library);
    const Bytes visit = image->visit();
    H5(H5Eset_auto2)(H5E_DEFAULT, nullptr, nullptr);
    const Handle source(H5(H5Dopen2)(image->id, stored.c_str(), H5P_DEFAULT));
    const Handle little_endian(H5(H5Tcopy)(Handle(H5(H5Dget_type)(source))));
    checked(H5(H5Tset_order)(little_endian, H5T_ORDER_LE));
    require(H5(H5Dread)(source, little_endian, H5S_ALL, H5S_ALL, H5P_DEFAULT, out) >= 0,
            "the weight '{}' is damaged, or compressed with something other than gzip", stored);
  });
}

}  // namespace netgraft::keras
