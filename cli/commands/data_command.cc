// gradwire data: getting, listing, inspecting and importing data.
#include <algorithm>
#include <array>

#include "cli/commands/commands.h"
#include "cli/inference/data_commands.h"
#include "cli/inference/output.h"
#include "common/base/console.h"
#include "common/base/host.h"
#include "common/base/text.h"
#include "common/config/job_config.h"
#include "common/files/sha256.h"
#include "data/named/named_data.h"
#include "data/named/published_archives.h"
#include "data/packed/packed_file.h"
#include "setup/job_data.h"

namespace gradwire {
namespace {

std::vector<std::string> DownloadableNames() {
  std::vector<std::string> names;
  for (const PublishedSet& set : PublishedSets()) names.push_back(set.name);
  for (const PublishedArchive& set : PublishedArchives()) names.push_back(set.name);
  return names;
}

int DataGetCommand(Arguments arguments) {
  const std::vector<std::string> names = DownloadableNames();
  const OperandCommand command{
      "gradwire data get",
      "NAME",
      1,
      1,
      fmt::format("Downloads a named set into the cache, unless this host has it, checks it, and\n"
                  "prints where it is. NAME is {}.",
                  Listed(names, "or")),
      {},
      {"mnist"}};
  const auto operands = ParseOperands(command, arguments);
  if (!operands) return 0;
  const std::string& name = operands->front();
  if (std::ranges::count(names, name) == 0)
    throw InputError("no set is named '{}'; give {}", Printable(name), Listed(names, "or"));
  const DataSplits splits = OpenData({.data = name});
  Say(fmt::format("{} has {} to train on and {} to test", name,
                  Counted(splits.train->size(), "example"),
                  splits.test ? WithCommas(splits.test->size()) : "none"));
  PrintResult(std::filesystem::absolute(splits.origin).lexically_normal().string() + '\n');
  return 0;
}

std::string ImportedFileText(const std::filesystem::path& file) {
  PackedManifest manifest;
  if (const std::optional<Error> error = ErrorFrom([&] { manifest = ReadPackedManifest(file); }))
    return error->what();
  int64_t examples = 0;
  for (const auto& split : manifest.splits()) examples += static_cast<int64_t>(split.examples());
  const DataSchema& schema = manifest.schema();
  return fmt::format("{} of {}, {}, from {}", Counted(examples, "example"),
                     ExampleShapeText({schema.height(), schema.width(), schema.channels()}),
                     BytesText(static_cast<double>(file_size(file))),
                     Printable(manifest.source().data()));
}

int DataListCommand(Arguments arguments) {
  const OperandCommand command{
      .name = "gradwire data list",
      .description =
          "Lists the named sets with where this host has them, and the imported files in\n"
          "the cache. It downloads nothing.",
      .examples = {"| grep absent"}};
  if (!ParseOperands(command, arguments)) return 0;
  const DataPlaces places = DataPlaces::FromEnvironment();
  std::string text = "Named sets:\n";
  const auto list = [&](const std::string& name, const std::filesystem::path& path) {
    text +=
        fmt::format("  {:<15}{}\n", name,
                    path.empty() ? "absent; gradwire data get " + name : Printable(path.string()));
  };
  for (const PublishedSet& set : PublishedSets())
    list(set.name, FindNamedData(set, PublishedSets(), places));
  for (const PublishedArchive& set : PublishedArchives()) list(set.name, FindArchive(set, places));
  std::vector<std::filesystem::path> imported;
  if (std::error_code ignored; !places.cache.empty()) {
    for (const auto& file :
         std::filesystem::directory_iterator(places.cache / kImportedFolder, ignored)) {
      if (file.path().extension() == kPackedExtension) imported.push_back(file);
    }
  }
  std::ranges::sort(imported);
  text += imported.empty() ? "Imported: none\n" : "Imported:\n";
  for (const std::filesystem::path& file : imported)
    text += fmt::format("  {}\n    {}\n", Printable(file.string()), ImportedFileText(file));
  PrintResult(text);
  return 0;
}

struct DataSubcommand {
  std::string_view name;
  const char* usage;
  int (*run)(Arguments);
};

constexpr std::array kDataSubcommands = {
    DataSubcommand{"get", "get NAME       download a named set, and print where it is",
                   DataGetCommand},
    DataSubcommand{"list", "list           the named sets and the imported files", DataListCommand},
    DataSubcommand{"inspect", "inspect DATA   format, shape, classes, and a sheet of sample images",
                   DataInspectCommand},
    DataSubcommand{"import", "import DATA    pack any data into one file that opens fast",
                   DataImportCommand},
};

}  // namespace

std::vector<OperandCommand::Flag> DataReadingFlags(std::vector<OperandCommand::Flag> own) {
  own.insert(
      own.end(),
      {{"test_data", "a file or folder (default: the data's own test split)"},
       {"label", "a table's label column, or a TFRecord's label key (default: found)"},
       {"drop_columns", "a table's columns to leave out, as A:B"},
       {"categorical", "a table's columns whose numbers are categories, as A:B"},
       {"numeric", "a table's columns that are quantities, whatever they look like, as A:B"},
       {"encoding", "of text files, by iconv's name, such as cp1250 (default: UTF-8)"},
       {"channel_order", "of the raw colours in a Caffe database: bgr (default) or rgb"},
       {"value_type", "of a TFRecord's raw bytes, such as uint8 or float32 (default: found)"},
       {"feature_scaling", "of a table's numbers: standard (default), none, or pixels"},
       {"test_share", "a job's, as a table is scaled by the rows trained on (default: 0.1)"},
       {"validation_share", "likewise (default: 0)"},
       {"split_seed", "likewise (default: 0)"},
       {"skip_bad", "skip and count corrupt records and images"},
       {"threads", "to decode with (default: all cores)"}});
  return own;
}

DataRequest WholeDataRequest(const std::string& data, const JobConfig& flags) {
  if (IsBuiltInData(data) && std::ranges::count(DownloadableNames(), data) == 0) {
    throw InputError("{} is computed to suit a job's model; give a path or a named set", data);
  }
  Reading reading = ReadingOf(flags);
  reading.wanted = {flags.image_size(), flags.image_size(), 0};
  return {.data = data, .test_data = flags.test_data(), .reading = reading, .keep_whole = true};
}

int DataThreads(const JobConfig& flags) {
  return flags.threads() > 0 ? flags.threads() : UsableCores();
}

std::filesystem::path PathInDataCache(std::string_view folder, const std::string& data,
                                      const JobConfig& flags, std::string_view extension,
                                      std::string_view flag) {
  const std::filesystem::path cache = DataPlaces::FromEnvironment().cache;
  if (cache.empty()) throw InputError("there is no cache; give {}, or set GRADWIRE_CACHE", flag);
  std::error_code error;
  create_directories(cache / folder, error);
  if (!error) permissions(cache / folder, std::filesystem::perms::owner_all, error);
  if (error) {
    throw JobError("cannot create '{}': {}; give {}, or set GRADWIRE_CACHE to a writable folder",
                   (cache / folder).string(), ErrnoText(error.value()), flag);
  }
  const std::filesystem::path source =
      IsBuiltInData(data) ? std::filesystem::path(data) : std::filesystem::canonical(data);
  JobConfig what = flags;
  what.clear_threads();
  const std::string key = source.string() + JobFileText(what);
  const std::string name = source.filename();
  return absolute(cache) / folder /
         fmt::format("{}-{}{}", PlainName(name.substr(0, std::min<size_t>(name.find('.', 1), 100))),
                     Sha256(std::as_bytes(std::span(key))).substr(0, 6), extension);
}

int DataCommand(Arguments arguments) {
  const std::string word = arguments.empty() ? "" : arguments[0];
  std::string help = "Usage: gradwire data COMMAND [flags]\n\n";
  std::vector<std::string> names;
  for (const DataSubcommand& command : kDataSubcommands) {
    if (word == command.name) return command.run(arguments.subspan(1));
    help += fmt::format("  {}\n", command.usage);
    names.emplace_back(command.name);
  }
  if (word != "--help" && word != "-h" && word != "help")
    throw InputError("gradwire data needs a command first; give {}", Listed(names, "or"));
  PrintResult(help +
              "\nExamples:\n  gradwire data get mnist\n  gradwire data inspect photos\n"
              "\ngradwire data COMMAND --help has a command's flags and examples.\n");
  return 0;
}

}  // namespace gradwire
