// gradwire data import.
#include <gflags/gflags.h>

#include "cli/datasets/data_commands.h"
#include "cli/output/output_file.h"
#include "cli/output/text_output.h"
#include "common/base/console.h"
#include "common/base/stop.h"
#include "common/base/text.h"
#include "common/config/job_flags.h"
#include "data/core/fit_images.h"
#include "data/packed/packed_file.h"

DEFINE_string(out, "", "the packed file");
DEFINE_bool(round_pixels, false, "store resized images in 8 bits too");

namespace gradwire {
namespace {

void ResizeForImport(int side, DataSplits& data) {
  const ImageShape shape = data.train->shape();
  if (IsVectorShape(shape)) {
    throw InputError("the examples are rows of {}, not images; leave out --image_size",
                     ExampleShapeText(shape));
  }
  for (auto* split : {&data.train, &data.test, &data.validation}) {
    if (*split) *split = FitImages(*split, {side, side, shape.channels});
  }
}

PackOptions PackOptionsOf(const DataRequest& request, const JobConfig& flags) {
  PackOptions options{.round_pixels = FLAGS_round_pixels, .threads = DataThreads(flags)};
  const Reading& reading = request.reading;
  options.source.set_data(IsBuiltInData(request.data)
                              ? request.data
                              : std::filesystem::canonical(request.data).string());
  options.source.set_label(reading.label);
  options.source.set_drop_columns(reading.drop_columns);
  options.source.set_categorical(reading.categorical);
  options.source.set_numeric(reading.numeric);
  options.source.set_feature_scaling(reading.feature_scaling);
  options.source.set_test_share(reading.hold_out.test_share);
  options.source.set_validation_share(reading.hold_out.validation_share);
  options.source.set_split_seed(reading.hold_out.seed);
  return options;
}

}  // namespace

int DataImportCommand(Arguments arguments) {
  const Command command{
      "gradwire data import",
      "Packs any data, with its splits, classes and encoding, into one file, and prints its path.\n"
      "--data opens that file without parsing or decoding, also if it is larger than memory.",
      {DataReadingFlags(
          {{"out", "the file to write (default: one in the cache)"},
           {"image_size", "resize images to this side first"},
           {"round_pixels", "round resized images to 8 bits: a quarter of the size"}})},
      {"cifar10-jpeg.tar.xz", "photos --image_size 256 --round_pixels --out photos.gwpack"},
      {"DATA", 1, 1}};
  const auto parsed = ParseFlags(command, arguments);
  if (!parsed) return 0;
  const JobConfig flags = JobFromFlags();
  const DataRequest request = WholeDataRequest(parsed->operands[0], flags);
  if (!FLAGS_out.empty()) {
    RequireReplaceable(FLAGS_out, "--out", IsPackedFile);
    if (std::error_code ignored; std::filesystem::equivalent(FLAGS_out, request.data, ignored))
      throw InputError("--out is the data itself; give another file name");
  }

  DataSplits data = OpenData(request);
  for (const std::string& note : data.notes) Say(note);
  if (flags.has_image_size()) ResizeForImport(flags.image_size(), data);
  const std::filesystem::path path =
      FLAGS_out.empty()
          ? PathInDataCache(kImportedFolder, request.data, flags,
                            (FLAGS_round_pixels ? "-rounded" : "") + std::string(kPackedExtension),
                            "--out")
          : std::filesystem::path(FLAGS_out);
  const ImageShape shape = data.train->shape();
  int64_t examples = 0;
  for (const auto& split : {data.train, data.test, data.validation})
    examples += split ? split->size() : 0;
  Say(fmt::format("Packing {} of {}", Counted(examples, "example"), ExampleShapeText(shape)));
  StopGracefullyFromNowOn();  // so that Ctrl-C leaves no partial file
  const bool floats = WritePackedFile(path, data, PackOptionsOf(request, flags)).splits(0).floats();
  const bool could_round = floats && !FLAGS_round_pixels && !IsVectorShape(shape);
  Say(fmt::format(
      "Wrote {} of {}{}", BytesText(static_cast<double>(file_size(path))),
      floats ? "32-bit floats" : "8-bit pixels",
      could_round ? "; for resized images, --round_pixels takes a quarter of that" : ""));
  PrintResult(path.string() + '\n');
  return 0;
}

}  // namespace gradwire
