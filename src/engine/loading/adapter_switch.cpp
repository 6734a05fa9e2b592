#include "engine/loading/adapter_switch.h"

#include "engine/loading/backend_wrapper.h"

namespace norma::engine {
namespace {

/// An adapter's own scale then has a gain of 1, and so the bits that it has with no switch.
float scale_in_plan(const Adapter& adapter) { return adapter.scale == 0 ? 1 : adapter.scale; }

class SwitchingBackend final : public BackendWrapper {
 public:
  SwitchingBackend(std::vector<Adapter> adapters, std::unique_ptr<Backend> backend)
      : BackendWrapper(std::move(backend)), adapters_(std::move(adapters)) {}

  plan::Outputs run(std::span<const plan::Span> batch) override {
    spans_.assign(batch.begin(), batch.end());
    if (rows_.size() < batch.size()) rows_.resize(batch.size());
    for (size_t i = 0; i < batch.size(); ++i) spans_[i].inputs = inputs_of(batch[i], rows_[i]);
    return BackendWrapper::run(spans_);
  }

 private:
  struct SpanRows {
    std::vector<float> gains;
    std::vector<plan::InputRows> inputs;
  };

  std::span<const plan::InputRows> inputs_of(const plan::Span& span, SpanRows& rows) const {
    rows.gains.resize(adapters_.size() * span.size());
    rows.inputs.assign(span.inputs.begin(), span.inputs.end());
    for (size_t i = 0; i < adapters_.size(); ++i) {
      const float scale = span.adapter_scales.empty() ? adapters_[i].scale : span.adapter_scales[i];
      float* gains = &rows.gains[i * span.size()];
      std::fill_n(gains, span.size(), scale / scale_in_plan(adapters_[i]));
      rows.inputs.push_back({gains, span.size()});
    }
    return rows.inputs;
  }

  std::vector<Adapter> adapters_;
  std::vector<plan::Span> spans_;
  std::vector<SpanRows> rows_;
};

}  // namespace

bool switches_adapters(const plan::Plan& plan, const LoadOptions& options) {
  return options.switches_adapters && !options.adapters.empty() && !is_encoder_decoder(plan);
}

plan::Plan with_adapters(plan::Plan plan, const LoadOptions& options) {
  const bool switches = switches_adapters(plan, options);
  for (const Adapter& adapter : options.adapters) {
    plan = switches ? plan::adapted_with_gain(std::move(plan), {adapter.path, scale_in_plan(adapter)})
                    : plan::adapted(std::move(plan), adapter);
  }
  return plan;
}

std::unique_ptr<plan::Backend> switching(std::vector<Adapter> adapters,
                                         std::unique_ptr<plan::Backend> backend) {
  return std::make_unique<SwitchingBackend>(std::move(adapters), std::move(backend));
}

}  // namespace norma::engine
