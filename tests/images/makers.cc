#include "tests/images/makers.h"

#include <cstdio>
#include <cstdlib>

#include <archive.h>
#include <archive_entry.h>
#include <fmt/core.h>
#include <glog/logging.h>
#include <jpeglib.h>
#include <lmdb.h>
#include <png.h>
#include <zlib.h>

#include "common/base/random.h"

namespace gradwire {
namespace {

// Protobuf's encoding by hand, so that a wrong number in records.proto cannot cancel out.
std::string WireNumber(uint64_t number) {
  std::string bytes;
  for (; number >= 128; number >>= 7) bytes += static_cast<char>(number | 128);
  return bytes + static_cast<char>(number);
}

std::string WireField(int field, const std::string& bytes) {
  return WireNumber(field << 3 | 2) + WireNumber(bytes.size()) + bytes;
}

std::string WireField(int field, int number) { return WireNumber(field << 3) + WireNumber(number); }

}  // namespace

std::string SomePixels(ImageShape shape, uint64_t seed) {
  std::string pixels(shape.size(), '\0');
  for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = static_cast<char>(RandomBits(seed, i));
  return pixels;
}

std::string AsPlanes(const std::string& pixels, int channels) {
  std::string planes;
  for (int channel = 0; channel < channels; ++channel) {
    for (size_t i = channel; i < pixels.size(); i += channels) planes += pixels[i];
  }
  return planes;
}

std::string PngOf(ImageShape shape, const std::string& samples, int bits, bool interlaced,
                  const std::string& palette) {
  constexpr int kTypes[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GA, PNG_COLOR_TYPE_RGB,
                            PNG_COLOR_TYPE_RGBA};
  std::string file;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  const auto append = [](png_structp from, png_bytep bytes, size_t count) {
    static_cast<std::string*>(png_get_io_ptr(from))->append(reinterpret_cast<char*>(bytes), count);
  };
  png_set_write_fn(png, &file, append, [](png_structp) {});
  png_set_IHDR(png, info, shape.width, shape.height, bits,
               palette.empty() ? kTypes[shape.channels - 1] : PNG_COLOR_TYPE_PALETTE,
               interlaced ? PNG_INTERLACE_ADAM7 : PNG_INTERLACE_NONE, 0, 0);
  if (!palette.empty()) {
    png_set_PLTE(png, info, reinterpret_cast<png_const_colorp>(palette.data()),
                 static_cast<int>(palette.size() / 3));
  }
  png_write_info(png, info);
  const size_t row_bytes = samples.size() / shape.height;
  const int rows = png_set_interlace_handling(png) * shape.height;
  for (int i = 0; i < rows; ++i) {
    png_write_row(png, reinterpret_cast<png_const_bytep>(&samples[i % shape.height * row_bytes]));
  }
  png_write_end(png, nullptr);
  png_destroy_write_struct(&png, &info);
  return file;
}

std::string JpegOf(ImageShape shape, std::string samples, bool progressive) {
  jpeg_compress_struct jpeg{};
  jpeg_error_mgr errors{};
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_compress(&jpeg);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&jpeg, &bytes, &size);
  jpeg.image_height = shape.height;
  jpeg.image_width = shape.width;
  jpeg.input_components = shape.channels;
  jpeg.in_color_space = shape.channels == 1   ? JCS_GRAYSCALE
                        : shape.channels == 3 ? JCS_RGB
                                              : JCS_CMYK;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, 100, TRUE);
  if (progressive) jpeg_simple_progression(&jpeg);
  jpeg_start_compress(&jpeg, TRUE);
  for (size_t at = 0; at < samples.size(); at += samples.size() / shape.height) {
    auto* row = reinterpret_cast<JSAMPROW>(&samples[at]);
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  std::string file(reinterpret_cast<char*>(bytes), size);
  std::free(bytes);
  return file;
}

std::string ExampleOf(const NamedFeatures& features) {
  std::string entries;
  for (const auto& [key, values] : features) {
    std::string list;
    int kind = 1;
    if (const auto* floats = std::get_if<std::vector<float>>(&values)) {
      kind = 2;
      list.assign(reinterpret_cast<const char*>(floats->data()), floats->size() * sizeof(float));
    } else if (const auto* integers = std::get_if<std::vector<int64_t>>(&values)) {
      kind = 3;
      for (const int64_t integer : *integers) list += WireNumber(integer);
    } else {
      list = std::get<std::string>(values);
    }
    entries += WireField(1, WireField(1, key) + WireField(2, WireField(kind, WireField(1, list))));
  }
  return WireField(1, entries);
}

std::string RawDatum(ImageShape shape, const std::string& pixels, int label) {
  return WireField(1, shape.channels) + WireField(2, shape.height) + WireField(3, shape.width) +
         WireField(4, AsPlanes(pixels, shape.channels)) + WireField(5, label);
}

std::filesystem::path WriteLmdb(const std::filesystem::path& folder,
                                const std::vector<std::string>& values) {
  std::filesystem::create_directories(folder);
  MDB_env* environment = nullptr;
  MDB_txn* transaction = nullptr;
  MDB_dbi table = 0;
  CHECK_EQ(mdb_env_create(&environment), 0);
  CHECK_EQ(mdb_env_set_mapsize(environment, 64 << 20), 0);
  CHECK_EQ(mdb_env_open(environment, folder.c_str(), MDB_NOSYNC | MDB_NOLOCK, 0644), 0);
  CHECK_EQ(mdb_txn_begin(environment, nullptr, 0, &transaction), 0);
  CHECK_EQ(mdb_dbi_open(transaction, nullptr, 0, &table), 0);
  for (size_t i = 0; i < values.size(); ++i) {
    std::string key = fmt::format("{:08}", i);
    std::string value = values[i];
    MDB_val key_view{key.size(), key.data()};
    MDB_val value_view{value.size(), value.data()};
    CHECK_EQ(mdb_put(transaction, table, &key_view, &value_view, 0), 0);
  }
  CHECK_EQ(mdb_txn_commit(transaction), 0);
  mdb_env_close(environment);
  return folder;
}

std::string ArchiveOf(const std::vector<ArchivedFile>& files, const char* format,
                      const char* filter) {
  std::string bytes;
  archive* writer = archive_write_new();
  CHECK_EQ(archive_write_set_format_by_name(writer, format), ARCHIVE_OK);
  if (filter != nullptr) CHECK_EQ(archive_write_add_filter_by_name(writer, filter), ARCHIVE_OK);
  archive_write_set_bytes_per_block(writer, 0);
  const auto append = [](archive*, void* target, const void* piece, size_t count) {
    static_cast<std::string*>(target)->append(static_cast<const char*>(piece), count);
    return static_cast<la_ssize_t>(count);
  };
  CHECK_EQ(archive_write_open(writer, &bytes, nullptr, append, nullptr), ARCHIVE_OK);
  for (const ArchivedFile& file : files) {
    archive_entry* entry = archive_entry_new();
    archive_entry_set_pathname(entry, file.name.c_str());
    archive_entry_set_mode(entry, (file.is_link ? AE_IFLNK : AE_IFREG) | 0644);
    if (file.is_link) archive_entry_set_symlink(entry, file.bytes.c_str());
    archive_entry_set_size(entry, file.is_link ? 0 : std::ssize(file.bytes));
    CHECK_GE(archive_write_header(writer, entry), ARCHIVE_WARN);
    if (!file.is_link) archive_write_data(writer, file.bytes.data(), file.bytes.size());
    archive_entry_free(entry);
  }
  archive_write_free(writer);
  return bytes;
}

std::string PackedWith(const std::string& packing, const std::string& bytes) {
  if (packing != "zlib") return ArchiveOf({{"data", bytes}}, "raw", packing.c_str());
  uLongf size = compressBound(bytes.size());
  std::string packed(size, '\0');
  CHECK_EQ(compress(reinterpret_cast<Bytef*>(packed.data()), &size,
                    reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()),
           Z_OK);
  packed.resize(size);
  return packed;
}

}  // namespace gradwire
