// gradwire._client: the process's one Client, for Python. python/gradwire/_client.pyi describes it.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

#include "gradwire/client.h"

namespace gradwire {
namespace {

namespace nb = nanobind;

template <typename T>
using Array = nb::ndarray<T, nb::c_contig, nb::device::cpu>;
using Declaration =
    std::tuple<std::string, std::vector<int64_t>, std::optional<Array<const float>>>;

// Table is abstract and has no public destructor, so Python holds this instead.
struct TableHandle {
  Table* table;
};

// A signal handler has raised, and its exception waits in this thread's Python state.
struct Interrupted {};

struct Session {
  std::timed_mutex mutex;  // taken without the GIL, and held for a whole call
  std::atomic<std::thread::id> caller;
  std::atomic<pid_t> process = 0;  // that connected
  std::atomic<bool> python_has_ended = false;
  std::unique_ptr<Client> client;
};

// Never destroyed: a forked child that exits must not leave the job in its parent's name.
Session& TheSession() {
  static auto* const session = new Session;
  return *session;
}

void RunSignalHandlers() {
  // Only the main thread has handlers. Another that took the GIL as Python ends would be killed.
  if (gettid() != getpid() || TheSession().python_has_ended) return;
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw Interrupted();
}

// Runs after the interpreter's end, since until then tensors may be views of the tables' arrays.
void Leave() {
  Session& session = TheSession();
  session.python_has_ended = true;
  if (session.process != getpid()) return;
  // A daemon thread may be inside a call. The servers then see the connection close.
  const std::unique_lock lock(session.mutex, std::try_to_lock);
  if (lock) session.client.reset();
}

// The calling thread's turn to use the client. Make it without the GIL.
class Turn {
 public:
  explicit Turn(Session& session) : session_(session) {
    if (session.process != 0 && session.process != getpid()) {
      throw ClientError("a forked child is no rank; call gradwire from the process that forked it");
    }
    if (session.caller == std::this_thread::get_id()) {
      throw ClientError("a signal handler called gradwire during a wait; have it set a flag");
    }
    while (!session.mutex.try_lock_for(std::chrono::milliseconds(100))) RunSignalHandlers();
    session.caller = std::this_thread::get_id();
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    session_.caller = std::thread::id();
    session_.mutex.unlock();
  }

 private:
  Session& session_;
};

// Runs `call` on the client, which the first call connects.
template <typename Call>
auto WithClient(const Call& call) {
  try {
    const nb::gil_scoped_release no_gil;
    Session& session = TheSession();
    const Turn turn(session);
    if (session.python_has_ended) throw ClientError("this rank has left; end threads before exit");
    if (!session.client) {
      session.process = getpid();
      session.client = Client::Connect(RunSignalHandlers);
    }
    return call(*session.client);
  } catch (const Interrupted&) {
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    throw ClientError("an earlier call was interrupted, which ends this rank's part; start again");
  }
}

std::vector<Tensor> Tensors(const std::vector<Declaration>& declarations) {
  std::vector<Tensor> tensors;
  tensors.reserve(declarations.size());
  for (const auto& [name, shape, initial] : declarations) {
    tensors.push_back({name, shape, {}});
    if (initial) tensors.back().initial = {initial->data(), initial->size()};
  }
  return tensors;
}

// Writable even for values, since PyTorch has no read-only tensors.
nb::object View(std::span<const float> values) {
  char* const bytes = reinterpret_cast<char*>(const_cast<float*>(values.data()));
  PyObject* const view =
      PyMemoryView_FromMemory(bytes, static_cast<Py_ssize_t>(values.size_bytes()), PyBUF_WRITE);
  if (view == nullptr) throw nb::python_error();
  return nb::steal(view);
}

void BindTable(nb::module_& module) {
  nb::class_<TableHandle>(module, "Table")
      .def("gradient",
           [](TableHandle self, int tensor) {
             return View(WithClient([&](Client&) { return self.table->gradient(tensor); }));
           })
      .def("values",
           [](TableHandle self, int tensor) {
             return View(WithClient([&](Client&) { return self.table->values(tensor); }));
           })
      .def("push", [](TableHandle self,
                      int tensor) { WithClient([&](Client&) { self.table->Push(tensor); }); })
      .def("pull", [](TableHandle self) { WithClient([&](Client&) { self.table->Pull(); }); })
      .def("wait", [](TableHandle self) { WithClient([&](Client&) { self.table->Wait(); }); })
      .def("set_learning_rate", [](TableHandle self, double rate) {
        WithClient([&](Client&) { self.table->SetLearningRate(rate); });
      });
}

void BindClient(nb::module_& module) {
  module.def("connect", [] { WithClient([](Client&) {}); });
  module.def("declare", [](const std::vector<Declaration>& tensors, const std::string& settings) {
    return TableHandle{
        WithClient([&](Client& client) { return &client.Declare(Tensors(tensors), settings); })};
  });
  module.def("declare_reduction", [](const std::vector<Declaration>& tensors, bool average) {
    return TableHandle{WithClient(
        [&](Client& client) { return &client.DeclareReduction(Tensors(tensors), average); })};
  });
  module.def("barrier", [] { WithClient([](Client& client) { client.Barrier(); }); });
  // No conversions: the result would land in a temporary copy.
  module.def(
      "broadcast",
      [](const Array<uint8_t>& data, int root, const std::string& what) {
        const auto bytes = std::as_writable_bytes(std::span(data.data(), data.size()));
        WithClient([&](Client& client) { client.Broadcast(bytes, root, what); });
      },
      nb::arg("data").noconvert(), nb::arg("root"), nb::arg("what"));
  module.def(
      "reduce",
      [](const Array<float>& values, bool average) {
        WithClient([&](Client& client) { client.Reduce({values.data(), values.size()}, average); });
      },
      nb::arg("values").noconvert(), nb::arg("average"));
  module.def("log", [](const std::map<std::string, double>& metrics, int64_t step) {
    WithClient([&](Client& client) { client.Log(metrics, step); });
  });
}

// gradwire.ClientError is defined in Python, so that naming it does not load this module.
void TranslateError(const std::exception_ptr& exception, void* type) {
  try {
    std::rethrow_exception(exception);
  } catch (const ClientError& error) {
    PyErr_Format(static_cast<PyObject*>(type), "%s", error.what());
  }
}

}  // namespace
}  // namespace gradwire

NB_MODULE(_client, module) {
  // Frameworks keep hooks, and so tables, alive to the very end.
  nanobind::set_leak_warnings(false);
  nanobind::object error = nanobind::module_::import_("gradwire").attr("ClientError");
  nanobind::register_exception_translator(gradwire::TranslateError, error.release().ptr());
  gradwire::BindTable(module);
  gradwire::BindClient(module);
  Py_AtExit(gradwire::Leave);
}
