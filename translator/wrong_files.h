#pragma once

#include <string_view>

#include "support/files.h"

/// Files that are often given in place of a model or its weights.
namespace pirogue {

/// How a file of `pirogue compile` begins. As in PNG, a transfer in text mode would change it.
inline constexpr std::string_view kCompiledFileMagic = "\x89PIRX\r\n\x1A";

/// Fails, with advice, on what a clone without Git LFS, or a download of the wrong link, leaves in place of a file.
void refuse_placeholder(std::string_view bytes);
/// The same for a compressed file or an archive. Raw tensor data may begin as these do.
void refuse_archive(std::string_view bytes);

/// Whether there is nothing at `path`, or only a Git LFS pointer.
bool is_missing(const Path& path);

}  // namespace pirogue
