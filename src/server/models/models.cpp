#include "server/models/models.h"

#include "server/refusal.h"

namespace norma::server {
namespace {

class SoleModel final : public Models {
 public:
  explicit SoleModel(ModelSettings settings) : recipe_(settings.recipe) {
    const ServedModel plain(std::move(settings));
    model_ = std::make_shared<ServedModel>(plain.as(plain.name(), recipe_));
  }

  std::shared_ptr<ServedModel> use(const Demand&, const std::stop_token&) override { return model_; }
  std::shared_ptr<ServedModel> if_loaded(const std::string&) override { return model_; }

  std::vector<Listing> list() override { return {find("")}; }
  Listing find(const std::string&) override {
    return {.entry = {.name = model_->name(),
                      .origin = hub::Origin::Preset,
                      .path = model_->path(),
                      .recipe = recipe_},
            .info = model_->info(),
            .width = width_of(model_->metadata(), model_->info()),
            .modified = model_->loaded_at(),
            .status = {.stage = ModelStatus::Stage::Loaded, .used_as = model_->name()}};
  }

  std::string description() override { return model_->description(); }

  /// Anyone may ask, so the file's path is not given.
  void check_health() const override {
    try {
      model_->check_files();
    } catch (const Error&) {
      throw Refusal(503, "the model's file has changed, so the server must be started again");
    }
  }

 private:
  hub::Recipe recipe_;
  std::shared_ptr<ServedModel> model_;
};

}  // namespace

std::string_view ModelStatus::word() const {
  constexpr Named<Stage> words[] = {{"unloaded", Stage::Unloaded},
                                    {"downloading", Stage::Downloading},
                                    {"loading", Stage::Loading},
                                    {"loaded", Stage::Loaded}};
  return name_in(words, stage);
}

std::unique_ptr<Models> sole_model(ModelSettings settings) {
  return std::make_unique<SoleModel>(std::move(settings));
}

Json width_of(const Metadata& metadata, const ModelInfo& info) {
  const auto value = metadata.find(info.architecture + ".embedding_length");
  return value && std::holds_alternative<int64_t>(*value) ? Json(std::get<int64_t>(*value)) : Json();
}

}  // namespace norma::server
