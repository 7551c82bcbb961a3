#include "common/telemetry/record_writers.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <list>
#include <map>
#include <utility>

#include "common/base/file_descriptor.h"
#include "common/base/program.h"
#include "common/files/append_file.h"
#include "common/files/run_directory.h"
#include "common/files/whole_file.h"
#include "common/telemetry/event_json.h"

namespace gradwire {
namespace {

class EventWriter : public RecordWriter {
 public:
  explicit EventWriter(std::filesystem::path path) : file_(std::move(path)) {
    file_.set_essential();
  }

  void Take(const Record& record) override {
    if (const auto* event = record.As<JobEvent>()) file_.Add(JsonText(*event) + '\n');
  }
  void Flush() override { file_.Flush(); }

 private:
  AppendFile file_;
};

class OutputWriter : public RecordWriter {
 public:
  void Take(const Record& record) override {
    if (const auto* output = record.As<record::Output>())
      logs_.try_emplace(output->log, output->log).first->second.Add(output->lines);
  }
  void Flush() override {
    TryEach(logs_, [](auto& log) { log.second.Flush(); });
  }

 private:
  std::map<std::filesystem::path, AppendFile> logs_;
};

class FileTextWriter : public RecordWriter {
 public:
  void Take(const Record& record) override {
    const auto* change = record.As<record::FileText>();
    if (change == nullptr) return;
    const auto earlier = std::ranges::find(unwritten_, change->path, &record::FileText::path);
    if (earlier == unwritten_.end()) {
      unwritten_.push_back(*change);
    } else if (change->offset <= earlier->offset) {
      *earlier = *change;
    } else {
      earlier->text.resize(change->offset - earlier->offset);
      earlier->text += change->text;
    }
  }

  void Flush() override {
    const std::list<record::FileText> changes = std::exchange(unwritten_, {});
    TryEach(changes, [&](const record::FileText& change) {
      try {
        Write(change);
      } catch (const Error&) {
        unwritten_.push_back(change);
        throw;
      }
    });
  }

 private:
  static void Write(const record::FileText& change) {
    const auto& [path, text, offset] = change;
    if (offset == 0) return WriteFileAtomically(path, {text});
    errno = ENOSPC;  // what a short write means
    const FileDescriptor file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (file.is_open() &&
        pwrite(file.get(), text.data(), text.size(), static_cast<off_t>(offset)) ==
            std::ssize(text) &&
        ftruncate(file.get(), static_cast<off_t>(offset + text.size())) == 0) {
      return;
    }
    const int number = errno;
    std::error_code ignored;
    resize_file(path, offset, ignored);  // or the last number might read as a smaller one
    throw RunFileError(path, number);
  }

  std::list<record::FileText> unwritten_;  // at most one for a file
};

}  // namespace

std::unique_ptr<RecordWriter> MakeEventWriter(std::filesystem::path path) {
  return std::make_unique<EventWriter>(std::move(path));
}

std::unique_ptr<RecordWriter> MakeOutputWriter() { return std::make_unique<OutputWriter>(); }

std::unique_ptr<RecordWriter> MakeFileTextWriter() { return std::make_unique<FileTextWriter>(); }

}  // namespace gradwire
