// norma._core: the public API for the package's own use, with options and results as JSON.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <climits>
#include <stop_token>
#include <thread>

#include "api/foreign/foreign.h"

namespace nb = nanobind;

namespace norma {
namespace {

using Strings = std::vector<std::string>;
using Floats = nb::ndarray<const float, nb::c_contig, nb::device::cpu>;
using Matrix = nb::ndarray<nb::numpy, float, nb::ndim<2>>;

/// How often a call that waits looks for Ctrl-C. Each look may hold up another thread.
constexpr std::chrono::milliseconds signal_interval(50);

/// Lets other threads run while it exists.
class Unlocked {
 public:
  Unlocked() = default;
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() { lock(); }

  /// Runs `use`, which may use Python.
  void locked(const auto& use) {
    lock();
    const auto unlock = [](Unlocked* self) { self->state_ = PyEval_SaveThread(); };
    const std::unique_ptr<Unlocked, decltype(unlock)> guard(this);
    use();
  }

 private:
  /// An interpreter that is exiting ends any thread that asks for the lock, which would abort the process
  /// from inside a destructor. Such a thread sleeps instead.
  void lock() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {  // Only the end of the thread unwinds a function in C.
      while (true) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  }

  PyThreadState* state_ = PyEval_SaveThread();
};

/// Returns `work(callbacks)`, during which other threads run. Ctrl-C cancels it.
auto waiting_for(nb::handle on_progress, nb::handle on_log, const auto& work) {
  Unlocked unlocked;
  Callbacks callbacks;
  if (!on_progress.is_none()) {
    callbacks.on_progress = [&](const Progress& now) {
      unlocked.locked([&] { on_progress(now.done, now.total); });
    };
  }
  if (!on_log.is_none())
    callbacks.on_log = [&](std::string_view line) { unlocked.locked([&] { on_log(line); }); };
  auto last_look = std::chrono::steady_clock::now();
  callbacks.is_cancelled = [&] {
    if (const auto now = std::chrono::steady_clock::now(); now - last_look >= signal_interval) {
      last_look = now;
      unlocked.locked([] {
        if (PyErr_CheckSignals() != 0) throw nb::python_error();
      });
    }
    return false;
  };
  return work(callbacks);
}

auto without_lock(const auto& work) {
  const Unlocked unlocked;
  return work();
}

/// The array takes over the values' memory.
Matrix matrix_of(std::vector<float> values, size_t columns) {
  auto owned = std::make_unique<std::vector<float>>(std::move(values));
  const nb::capsule owner(owned.get(),
                          [](void* floats) noexcept { delete static_cast<std::vector<float>*>(floats); });
  std::vector<float>* floats = owned.release();
  return {floats->data(), {floats->size() / columns, columns}, owner};
}

using Images = std::vector<Image>;

foreign::Generation generation_of(const Model& model, const Strings& prompts, const Images& images,
                                  std::string_view options) {
  Array parsed;
  for (const std::string& prompt : prompts) parsed.push_back(foreign::parse(prompt, "prompt"));
  return foreign::generation(model, parsed, options, images);
}

/// A stream, and the result that it has added up to.
struct Reading {
  Stream stream;
  Result result = Result();
  std::stop_source closing = {};  // For any thread.

  /// Nothing at the end, or once it is closed.
  std::optional<std::string> next_chunk(const Callbacks& callbacks) {
    while (!stream.is_over() && !closing.stop_requested()) {
      callbacks.is_cancelled();
      const std::optional<Event> event = stream.next(signal_interval);
      if (!event) continue;
      result.add(*event);
      if (stream.is_over()) callbacks.on_log(describe(result.totals));
      if (auto chunk = foreign::chunk_of(0, *event)) return std::move(chunk->json);
    }
    return std::nullopt;
  }
};

/// A later error's translation comes first, so bases are bound before what derives from them.
template <class Thrown>
nb::handle bind_error(nb::module_& module, const std::string& name, nb::handle base) {
  PyObject* type = PyErr_NewException(("norma." + name).c_str(), base.ptr(), nullptr);
  module.attr(name.c_str()) = nb::handle(type);
  const auto translate = [](const std::exception_ptr& thrown, void* python_type) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Thrown& error) {  // Its message may quote bytes that are not UTF-8, which "%s" replaces.
      PyErr_Format(static_cast<PyObject*>(python_type), "%s", error.what());
    }
  };
  nb::register_exception_translator(translate, type);
  return type;
}

void bind_image(nb::module_& module) {
  using Pixels = nb::ndarray<const uint8_t, nb::ndim<3>, nb::c_contig, nb::device::cpu>;
  nb::class_<Image>(module, "Image")
      .def_static("from_file",
                  [](const std::filesystem::path& path) {
                    return without_lock([&] { return Image::from_file(path); });
                  })
      .def_static("from_bytes",
                  [](const nb::bytes& file) { return Image::from_bytes({file.c_str(), file.size()}); })
      .def_static("from_pixels", [](const Pixels& pixels) {
        const auto size = [&](size_t axis) {
          return static_cast<int>(std::min<size_t>(pixels.shape(axis), INT_MAX));
        };
        return Image::from_pixels({pixels.data(), pixels.size()}, size(1), size(0), size(2));
      });
}

void bind_model(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def_static("load",
                  [](const std::filesystem::path& path, std::string_view options, nb::handle on_notice) {
                    return waiting_for(nb::none(), on_notice, [&](Callbacks callbacks) {
                      ModelOptions chosen = foreign::model_options(options);
                      chosen.on_notice = std::exchange(callbacks.on_log, {});
                      return Model(path, chosen, callbacks);
                    });
                  })
      .def("describe", [](const Model& model) { return describe(model.info()); })
      .def("info", [](const Model& model) { return foreign::json_of(model); })
      .def("metadata", foreign::metadata_of)
      .def("tokenize",
           [](const Model& model, std::string_view text, std::string_view options) {
             return without_lock(
                 [&] { return model.tokenizer().encode(text, foreign::encode_options(options)); });
           })
      .def("detokenize",
           [](const Model& model, const std::vector<Token>& tokens, std::string_view options) {
             return without_lock(
                 [&] { return model.tokenizer().decode(tokens, foreign::decode_options(options)); });
           })
      .def("render",
           [](const Model& model, const std::string& messages, const Images& images,
              std::string_view options) {
             return without_lock([&] {
               const foreign::Generation generation = generation_of(model, {messages}, images, options);
               return model.prepare(generation.prompts[0], generation.options).chat.value().text;
             });
           })
      .def(
          "complete",
          [](const Model& model, const Strings& prompts, const Images& images, std::string_view options,
             nb::handle on_progress, nb::handle on_log) {
            return waiting_for(on_progress, on_log, [&](const Callbacks& callbacks) {
              Strings replies;
              for (const Result& result :
                   foreign::complete(model, generation_of(model, prompts, images, options), callbacks))
                replies.push_back(foreign::json_of(result));
              return replies;
            });
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def("stream",
           [](const Model& model, const std::string& prompt, const Images& images, std::string_view options) {
             return without_lock([&] {
               const foreign::Generation generation = generation_of(model, {prompt}, images, options);
               return Reading{model.stream(generation.prompts[0], generation.options)};
             });
           })
      .def("logits",
           [](const Model& model, const std::string& prompt, const Images& images) {
             Logits logits = waiting_for(nb::none(), nb::none(), [&](const Callbacks& callbacks) {
               return model.logits(generation_of(model, {prompt}, images, "{}").prompts[0], callbacks);
             });
             return matrix_of(std::move(logits.values), logits.vocabulary_size);
           })
      .def(
          "embed",
          [](const Model& model, Strings texts, std::string_view options, nb::handle on_progress) {
            Embeddings vectors = waiting_for(on_progress, nb::none(), [&](const Callbacks& callbacks) {
              return model.embed(foreign::embedding_request(std::move(texts), options), callbacks);
            });
            return matrix_of(std::move(vectors.values), vectors.dimensions);
          },
          nb::arg(), nb::arg(), nb::arg().none())
      .def(
          "rerank",
          [](const Model& model, const std::string& query, Strings documents, std::string_view options,
             nb::handle on_progress) {
            Ranking ranking = waiting_for(on_progress, nb::none(), [&](const Callbacks& callbacks) {
              return model.rerank(foreign::rerank_request(query, std::move(documents), options), callbacks);
            });
            return matrix_of(std::move(ranking.scores), 1);
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
}

void normalize(bool centres, float epsilon, const Floats& weight, const Floats& bias, const Floats& x,
               const nb::ndarray<float, nb::c_contig, nb::device::cpu>& out) {
  const auto span_of = [](const auto& array) { return std::span(array.data(), array.size()); };
  const size_t row_size = x.ndim() == 0 ? 0 : x.shape(x.ndim() - 1);
  const foreign::NormCall norm{centres, epsilon, row_size, span_of(weight), span_of(bias)};
  without_lock([&] { norm(span_of(x), span_of(out)); });
}

}  // namespace
}  // namespace norma

NB_MODULE(_core, module) {
  using namespace norma;
  nb::set_leak_warnings(false);  // A daemon thread may still hold a model when the interpreter exits.
  module.attr("version") = NORMA_VERSION;
  const nb::handle error = bind_error<Error>(module, "Error", PyExc_RuntimeError);
  bind_error<ContextExceeded>(module, "ContextExceeded", error);
  bind_error<QueueFull>(module, "QueueFull", error);
  bind_image(module);
  bind_model(module);
  nb::class_<Reading>(module, "Reading")
      .def("next_chunk",
           [](Reading& reading, nb::handle on_log) {
             return waiting_for(nb::none(), on_log,
                                [&](const Callbacks& callbacks) { return reading.next_chunk(callbacks); });
           })
      .def("close", [](Reading& reading) { reading.closing.request_stop(); })
      .def("result", [](const Reading& reading) {
        return reading.stream.is_over() ? std::optional(foreign::json_of(reading.result)) : std::nullopt;
      });
  module.def("normalize", normalize, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().noconvert());
}
