#pragma once

// Models that are another under a new name and with other defaults. Each is a small file in norma's cache.

#include "hub/catalog.h"

namespace norma::hub {

/// With no paths yet.
void add_derived_models(Catalog& models, const Settings& settings);

/// Replaces any derived model of that name. An Error if the name is malformed, or is another of `models`.
void derive(const Settings& settings, const Catalog& models, std::string_view name, const LocalModel& from,
            const Recipe& recipe);

/// Deletes a derived model, or one in norma's cache on which none rests. Returns the bytes freed.
uint64_t remove(const Settings& settings, const Catalog& models, const LocalModel& model);

}  // namespace norma::hub
