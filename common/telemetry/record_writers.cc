#include "common/telemetry/record_writers.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <list>
#include <map>
#include <utility>

#include "common/base/file_descriptor.h"
#include "common/base/program.h"
#include "common/base/text.h"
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

class BoardWriter : public RecordWriter {
 public:
  explicit BoardWriter(Board board) : board_(std::move(board)) {}

  void Take(const Record& record) override {
    const int64_t step = record.step;
    board_.set_epoch(record.epoch);
    if (const auto* row = record.As<record::Row>(); row && row->charted) {
      board_.AddTraining(step, row->train, row->learning_rate, row->examples_per_sec);
    } else if (const auto* evaluated = record.As<record::Evaluated>()) {
      const auto& [test, validation] = evaluated->scores;
      if (test.examples > 0) board_.AddEvaluation(step, test, "test");
      if (validation.examples > 0) board_.AddEvaluation(step, validation, "validation");
    } else if (const auto* inspection = record.As<wire::Inspection>()) {
      board_.AddInspection(*inspection);
    } else if (const auto* value = record.As<record::Value>()) {
      board_.AddValue(step, value->tag, value->value);
    } else if (const auto* sampled = record.As<record::Sampled>()) {
      AddSample(step, sampled->id, sampled->sample);
    } else if (record.As<record::WentBack>()) {
      board_.GoBackTo(step);
    }
  }
  void Flush() override { board_.Flush(); }

 private:
  // TensorBoard's axis is the step, so a second point at one step adds nothing.
  void AddSample(int64_t step, const ProcessId& id, const wire::Sample& sample) {
    const auto is_new = [step](auto& charted_at, const auto& key) {
      return std::exchange(charted_at.try_emplace(key, -1).first->second, step) != step;
    };
    if (sample.has_host() && is_new(hosts_, id.host))
      board_.AddHost(step, PlainName(id.host), sample.host());
    if (is_new(processes_, std::pair<int, int>(id.role, id.rank)))
      board_.AddProcess(step, {id, sample.usage()});
  }

  Board board_;
  // The step of each one's last point.
  std::map<std::string, int64_t> hosts_;
  std::map<std::pair<int, int>, int64_t> processes_;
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

std::unique_ptr<RecordWriter> MakeBoardWriter(Board board) {
  return std::make_unique<BoardWriter>(std::move(board));
}

std::unique_ptr<RecordWriter> MakeOutputWriter() { return std::make_unique<OutputWriter>(); }

std::unique_ptr<RecordWriter> MakeFileTextWriter() { return std::make_unique<FileTextWriter>(); }

}  // namespace gradwire
