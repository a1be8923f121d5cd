#include <array>
#include <bit>

#include <fmt/format.h>

#include <ringfuse/core/io/hdf5_module/values.hpp>

namespace ringfuse::io::hdf5 {
namespace {

using Kind = ElementType::Kind;

constexpr std::int64_t max_attribute_values = 1024;
constexpr std::int64_t max_string_bytes = 1 << 16;

bool is_ieee(hid_t type, std::size_t bytes) {
  return H5Tget_ebias(type) == (bytes == 2 ? 15 : bytes == 4 ? 127 : bytes == 8 ? 1023 : 0);
}

std::optional<Hdf5Attribute> read_attribute(const Call& call, hid_t object, const std::string& name) {
  const Id attribute = call.own(H5Aopen(object, name.c_str(), H5P_DEFAULT));
  const Id type = call.own(H5Aget_type(attribute));
  const std::int64_t count = call.check(H5Sget_simple_extent_npoints(call.own(H5Aget_space(attribute))));
  const TypeDescription found = describe_type(call, type);
  if (!found.unreadable.empty() || count == 0 || count > (found.type.is_text() ? 1 : max_attribute_values))
    return std::nullopt;
  const auto read = [&](hid_t wanted, void* out) { return H5Aread(attribute, wanted, out); };
  if (found.type.is_text()) return text_attribute(name, read_strings(call, type, 1, read)[0]);
  std::string bytes(count * found.type.bytes, '\0');
  call.check(read(memory_type(call, type), bytes.data()));
  return Hdf5Attribute{name, found.type, bytes};
}

}  // namespace

TypeDescription describe_type(const Call& call, hid_t type) {
  const H5T_class_t family = H5Tget_class(type);
  const std::size_t bytes = H5Tget_size(type);
  if (family == H5T_ENUM) return describe_type(call, call.own(H5Tget_super(type)));
  if (family == H5T_STRING) return {{Kind::text}, false, bytes > max_string_bytes ? "very long strings" : ""};
  if (family != H5T_INTEGER && family != H5T_FLOAT && family != H5T_BITFIELD) {
    return {.unreadable = family == H5T_COMPOUND ? "compound or complex values"
                          : family == H5T_VLEN   ? "lists of varying length"
                                                 : "values that are not plain numbers"};
  }
  const H5T_order_t order = H5Tget_order(type);
  const bool is_plain = bytes <= 8 && std::has_single_bit(bytes) && H5Tget_precision(type) == 8 * bytes &&
                        (order == H5T_ORDER_LE || order == H5T_ORDER_BE) &&
                        (family != H5T_FLOAT || is_ieee(type, bytes));
  if (!is_plain) return {{Kind::real, 8, std::endian::native == std::endian::big}, true};
  const Kind kind = family == H5T_FLOAT                                       ? Kind::real
                    : family == H5T_INTEGER && H5Tget_sign(type) == H5T_SGN_2 ? Kind::integer
                                                                              : Kind::natural;
  return {{kind, static_cast<std::int64_t>(bytes), bytes > 1 && order == H5T_ORDER_BE}};
}

Id memory_type(const Call& call, hid_t stored) {
  return call.own(H5Tcopy(describe_type(call, stored).is_converted ? H5T_NATIVE_DOUBLE : stored));
}

Id library_type(const Call& call, const ElementType& type) {
  if (type.is_text()) return call.own(H5Tcopy(H5T_C_S1));
  const std::array naturals{H5T_STD_U8LE, H5T_STD_U16LE, H5T_STD_U32LE, H5T_STD_U64LE};
  const std::array integers{H5T_STD_I8LE, H5T_STD_I16LE, H5T_STD_I32LE, H5T_STD_I64LE};
  const int width = std::countr_zero(static_cast<std::uint64_t>(type.bytes));
  Id made = call.own(H5Tcopy(type.kind == Kind::real      ? (type.bytes == 4 ? H5T_IEEE_F32LE : H5T_IEEE_F64LE)
                             : type.kind == Kind::integer ? integers.at(width)
                                                          : naturals.at(width)));
  if (type.is_big_endian) call.check(H5Tset_order(made, H5T_ORDER_BE));
  return made;
}

Shape shape_of(const Call& call, hid_t space) {
  if (H5Sget_simple_extent_type(space) == H5S_NULL) return {0};
  std::vector<hsize_t> sides(call.check(H5Sget_simple_extent_ndims(space)));
  call.check(H5Sget_simple_extent_dims(space, sides.data(), nullptr));
  double count = 1;
  for (const hsize_t side : sides) count *= static_cast<double>(std::max<hsize_t>(side, 1));
  if (count > static_cast<double>(max_elements))
    throw InputError(fmt::format("{} has a shape of {:g} values. Copy or download it again", call.subject(), count));
  return {sides.begin(), sides.end()};
}

std::vector<std::string> read_strings(const Call& call, hid_t type, std::int64_t count,
                                      const std::function<herr_t(hid_t, void*)>& read) {
  const Id wanted = call.own(H5Tcopy(type));
  std::vector<std::string> texts;
  if (H5Tis_variable_str(type) > 0) {
    std::vector<char*> pointers(count);
    call.check(read(wanted, static_cast<void*>(pointers.data())));
    for (char* each : pointers) {
      texts.emplace_back(each != nullptr ? each : "");
      H5free_memory(each);
    }
    return texts;
  }
  const std::size_t length = H5Tget_size(type);
  std::string bytes(count * length, '\0');
  call.check(read(wanted, bytes.data()));
  for (std::int64_t index = 0; index < count; ++index) {
    std::string& text = texts.emplace_back(bytes, index * length, length);
    text.resize(std::min(text.find('\0'), length));
    text.erase(text.find_last_not_of(' ') + 1);  // Fortran pads with spaces.
  }
  return texts;
}

std::vector<Hdf5Attribute> read_attributes(const Call& call, hid_t object) {
  std::vector<std::string> names;
  const H5A_operator2_t note = [](hid_t /*object*/, const char* name, const H5A_info_t* /*info*/, void* found) {
    static_cast<std::vector<std::string>*>(found)->emplace_back(name);
    return herr_t{0};
  };
  call.check(H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_INC, nullptr, note, &names));
  std::vector<Hdf5Attribute> attributes;
  for (const std::string& name : names) {
    if (std::optional<Hdf5Attribute> each = read_attribute(call, object, name)) attributes.push_back(std::move(*each));
  }
  return attributes;
}

void write_attribute(const Call& call, hid_t object, const Hdf5Attribute& attribute) {
  const bool is_text = attribute.type.is_text();
  const Id type = library_type(call, attribute.type);
  if (is_text) {
    call.check(H5Tset_size(type, H5T_VARIABLE));
    call.check(H5Tset_cset(type, H5T_CSET_UTF8));
  }
  const hsize_t count = attribute.bytes.size() / attribute.type.bytes;
  const Id space = call.own(is_text ? H5Screate(H5S_SCALAR) : H5Screate_simple(1, &count, nullptr));
  const char* text = attribute.bytes.c_str();
  call.check(H5Awrite(call.own(H5Acreate2(object, attribute.name.c_str(), type, space, H5P_DEFAULT, H5P_DEFAULT)), type,
                      is_text ? static_cast<const void*>(&text) : text));
}

}  // namespace ringfuse::io::hdf5
