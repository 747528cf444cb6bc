#include "casters.h"
#include "fusible/diagnostic.h"

namespace fusible::python {

std::optional<Datum> to_datum(nb::handle object) {
  if (object.is_none()) return Datum();
  if (nb::isinstance<nb::bool_>(object)) return object.is(Py_True);
  if (nb::isinstance<DType>(object) && !nb::isinstance<nb::int_>(object)) return nb::cast<DType>(object);
  if (nb::isinstance<Size>(object)) return nb::cast<Size>(object);
  if (std::int64_t integer = 0; nb::try_cast(object, integer, false)) return integer;
  if (nb::isinstance<nb::str>(object)) {
    std::string text;
    return nb::try_cast(object, text) ? std::optional<Datum>(std::move(text)) : std::nullopt;
  }
  if (double number = 0; nb::try_cast(object, number)) return number;
  if (Datum::List items; nb::try_cast(object, items)) return items;
  return std::nullopt;
}

nb::object to_python(const Datum& datum) {
  if (const auto* size = datum.get_if<Size>(); size != nullptr && size->is_constant()) return nb::int_(size->offset());
  return std::visit(
      []<class Held>(const Held& held) -> nb::object {
        if constexpr (std::is_same_v<Held, Datum::None>) {
          return nb::none();
        } else {
          return nb::cast(held, nb::rv_policy::copy);
        }
      },
      datum.held());
}

}  // namespace fusible::python

NB_MODULE(_core, module) {
  using namespace fusible::python;
  // Kernels and rules are kept for the life of the process, in caches that Python does not take apart at exit.
  nb::set_leak_warnings(false);
  const nb::exception<fusible::Error> error(module, "Error", PyExc_ValueError);
  error.attr("__module__") = "fusible";
  module.attr("version") = FUSIBLE_VERSION;
  bind_graph(module);
  bind_rules(module);
  bind_kernels(module);
}
