#pragma once

#include <memory>

#include "plan/backend.h"

namespace norma::engine {

/// Passes everything on to another back end. It is a base for those that add to run().
class BackendWrapper : public plan::Backend {
 public:
  explicit BackendWrapper(std::unique_ptr<Backend> inner) : inner_(std::move(inner)) {}

  plan::Outputs run(std::span<const plan::Span> batch) override { return inner_->run(batch); }
  bool takes_trees() const override { return inner_->takes_trees(); }
  void keep(std::span<const int> last) override { inner_->keep(last); }
  void copy_page(int from, int to) override { inner_->copy_page(from, to); }
  void release_page(int page, plan::PagePart part) override { inner_->release_page(page, part); }
  std::optional<plan::HostPage> host_page(int page) override { return inner_->host_page(page); }
  void save_state(int sequence, std::vector<float>& state) const override {
    inner_->save_state(sequence, state);
  }
  void restore_state(int sequence, std::span<const float> state) override {
    inner_->restore_state(sequence, state);
  }
  plan::HostWeights host_weights() const override { return inner_->host_weights(); }

 private:
  std::unique_ptr<Backend> inner_;
};

}  // namespace norma::engine
