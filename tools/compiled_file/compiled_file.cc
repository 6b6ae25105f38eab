#include "tools/compiled_file/compiled_file.h"

#include <algorithm>

#include "support/serialize.h"
#include "support/text.h"
#include "translator/wrong_files.h"

// The order of these fields is the format.

namespace pirogue {

auto fields(StatedSize& s) { return std::tie(s.value, s.name); }
auto fields(Metadata& m) {
  return std::tie(m.producer, m.producer_version, m.description, m.domain, m.graph_name, m.graph_description, m.version,
                  m.properties);
}
auto fields(CpuTarget& t) {
  return std::tie(t.name, t.architecture, t.isa, t.vector_bytes, t.vector_registers, t.converts_f16, t.min_masked_bits,
                  t.multiplies_by_lane, t.byte_dot, t.has_dot_product, t.l1_bytes, t.l2_bytes);
}
auto fields(WeightForms& w) { return std::tie(w.original, w.packed); }
auto fields(CodeImage& c) { return std::tie(c.bytes, c.entries, c.imports); }

template <class Archive>
void transfer(Archive& archive, Weight& weight) {
  Tensor elements = Archive::kReads ? Tensor() : weight.load();
  archive.transfer(elements);
  if constexpr (Archive::kReads) weight = elements;
}

namespace runtime {

auto fields(ValueRef& v) { return std::tie(v.slot, v.buffer, v.dtype, v.element_size); }
auto fields(Shaped& s) { return std::tie(s.shape, s.elements); }
auto fields(ShapeFunction::Step& s) { return std::tie(s.opcode, s.a, s.b); }
auto fields(ShapeFunction& f) { return std::tie(f.steps); }
auto fields(KernelCall& k) {
  return std::tie(k.symbol, k.descriptor, k.inputs, k.outputs, k.size_inputs, k.is_in_place, k.shape_function,
                  k.registers, k.output_indices, k.slice_axes, k.slice_steps, k.growing_axes, k.gives_sizes);
}
auto fields(Handover& h) { return std::tie(h.moved_slots, h.swapped_buffers); }
auto fields(Region& r) { return std::tie(r.arguments, r.thunks, r.yielded, r.yield); }
auto fields(Thunk& t) {
  return std::tie(t.kind, t.id, t.op, t.location, t.operands, t.results, t.predecessors, t.may_overlap, t.is_in_loop,
                  t.parameter, t.kernel, t.regions, t.enter, t.leave);
}
auto fields(Input& i) { return std::tie(i.name, i.value, i.sizes, i.type, i.declared_shape, i.growing_axis); }
auto fields(Output& o) { return std::tie(o.name, o.value); }
auto fields(Global& g) { return std::tie(g.name, g.value, g.elements); }
auto fields(Plan& p) {
  return std::tie(p.inputs, p.input_sizes, p.outputs, p.constants, p.variables, p.thunks, p.slot_count, p.thunk_count,
                  p.is_buffer_on_device, p.has_appends);
}

}  // namespace runtime

namespace compiled_file {

using Strings = std::vector<std::string>;

auto fields(Build& b) { return std::tie(b.target, b.program, b.weights, b.plan, b.code); }
auto fields(Description& d) { return std::tie(d.metadata, d.stated_shapes); }

namespace {

struct Index {
  struct Entry {
    std::string name;
    Architecture architecture;
    Strings features;
    Blob build;
  };

  Description description;
  std::vector<Entry> entries;
};

auto fields(Index::Entry& e) { return std::tie(e.name, e.architecture, e.features, e.build); }
auto fields(Index& i) { return std::tie(i.description, i.entries); }

template <class Integer>
std::string bytes_of(Integer value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// Checks the magic, the version and the checksum.
std::string_view find_index(std::string_view file) {
  if (!file.starts_with(kCompiledFileMagic)) fail("this is not a compiled model; make one with pirogue compile");
  constexpr size_t kHeaderBytes = kCompiledFileMagic.size() + sizeof kVersion;
  constexpr size_t kTrailerBytes = sizeof(uint64_t) + kDigestBytes;
  if (file.size() < kHeaderBytes + kTrailerBytes) fail("the file is damaged: it is cut short");
  const auto version = ByteReader(file.substr(kCompiledFileMagic.size())).take<uint32_t>();
  if (version < 1 || version > kVersion) {
    fail("this is .pirx format version {}, and this Pirogue reads up to version {}", version, kVersion);
  }
  if (!file.ends_with(digest_of(file.substr(0, file.size() - kDigestBytes)))) {
    fail("the file is damaged or cut short: its checksum is wrong");
  }
  ByteReader rest(file.substr(0, file.size() - kTrailerBytes));
  rest.take(ByteReader(file.substr(rest.left())).take<uint64_t>());
  return rest.take(rest.left());
}

/// Empty if this CPU can run it.
std::string obstacle_to(const Index::Entry& entry) {
  if (entry.architecture != host_target().architecture) {
    return fmt::format("{}, which is another architecture", entry.name);
  }
  Strings missing = entry.features;
  std::erase_if(missing, host_has);
  return missing.empty() ? "" : fmt::format("{}, of which this CPU lacks {}", entry.name, join(missing));
}

/// Each target has the features of the slower ones of its architecture.
const Index::Entry& best_entry(const Index& index) {
  const Index::Entry* best = nullptr;
  std::string obstacles;
  for (const Index::Entry& entry : index.entries) {
    const std::string obstacle = obstacle_to(entry);
    if (obstacle.empty() && (!best || entry.features.size() > best->features.size())) best = &entry;
    obstacles += (obstacles.empty() ? "" : "; and for ") + obstacle;
  }
  if (!best) fail("it is compiled for {}. Compile it again with a --target that this CPU has", obstacles);
  return *best;
}

}  // namespace

Contents read(const FileBytes& file) {
  auto index = decode<Index>(find_index(file.view()), file);
  return {std::move(index.description), decode<Build>(best_entry(index).build.bytes, file)};
}

Writer::Writer(const Path& path) : file_(path) {
  write(kCompiledFileMagic);
  write(bytes_of(kVersion));
}

void Writer::write(std::string_view bytes) {
  file_.write(bytes);
  digester_.add(bytes);
  size_ += bytes.size();
}

uint64_t Writer::write_blob(std::string_view bytes) {
  const auto [entry, is_new] = blob_offsets_.try_emplace(digest_of(bytes), whole_cache_lines(size_));
  if (is_new) {
    write(std::string(entry->second - size_, 0));
    write(bytes);
  }
  return entry->second;
}

void Writer::add(const Build& build) {
  builds_.emplace_back(build.target, encode(build, std::bind_front(&Writer::write_blob, this)));
}

void Writer::finish(const Description& description) {
  Index index = {description};
  for (const auto& [target, bytes] : builds_) {
    index.entries.push_back({target.name, target.architecture, required_features(target), {bytes}});
  }
  const std::string bytes = encode(index, std::bind_front(&Writer::write_blob, this));
  const uint64_t offset = size_;
  write(bytes);
  write(bytes_of(offset));
  file_.write(digester_.digest());
  file_.commit();
}

}  // namespace compiled_file
}  // namespace pirogue
