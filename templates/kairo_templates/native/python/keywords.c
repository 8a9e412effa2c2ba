/* Calls a scene with Python's keywords, if none of them needs converting. `fast_path.py` has the same structs. */
#include "../runtime.h"
#include "stable_abi.h"

enum { MOST_AXES = 64, CACHE_LINE = 64 };

typedef struct {
  PyObject *name, *dtype;
  int64_t word, axes, components, item_bytes;
} Array;

typedef struct {
  PyObject *name;
  int64_t word, is_float, is_required;
  double largest, value;
} Number;

typedef struct {
  PyObject *ndarray, *dtype_name, *out_name, *samples_name;
  PyObject *empty, *uint8;
  int64_t large_bytes;
  LIST(Array) inputs, outputs;
  struct { int64_t count; Number *at; } params;
  int64_t generates;
  int (*measure)(Handle *self, Arguments *args, int is_flushing);
  int (*run)(Handle *self, const Arguments *args);
  void (*reset)(Handle *self); /* NULL for the blocks of a stream */
  int64_t (*reserved)(Handle *self);
  Arguments *args;
  Handle *handle;
  LIST(int64_t) batch;
  int64_t reserved_bytes;
} Caller;

typedef struct { char *start, *end; } Span;

static PyObject *type_of(PyObject *object) {
  PyObject *type = PyObject_Type(object);
  Py_DecRef(type);
  return type;
}

static ArrayArgument *argument(Caller *self, const Array *array) { return (ArrayArgument *)((int64_t *)self->args + array->word); }

static int64_t product(const int64_t *numbers, int64_t count) {
  uint64_t result = 1;
  for (int64_t k = 0; k < count; k++) result *= numbers[k];
  return result;
}

/* Gives the rank of a dense, aligned array of the right type, and -1 for anything else. */
static int64_t inspect(Caller *self, const Array *array, PyObject *object, int flags, int64_t *shape, Span *span) {
  if (!object || type_of(object) != self->ndarray) return -1;
  PyObject *dtype = PyObject_GetAttr(object, self->dtype_name);
  bool is_typed = dtype && PyObject_RichCompareBool(dtype, array->dtype, Py_EQ) == 1;
  Py_DecRef(dtype);
  Py_buffer view;
  if (!is_typed || PyObject_GetBuffer(object, &view, PyBUF_C_CONTIGUOUS | flags)) return -1;
  int64_t rank = (uintptr_t)view.buf % min(array->item_bytes, 8) || view.ndim > MOST_AXES ? -1 : view.ndim;
  for (int64_t axis = 0; axis < rank; axis++) shape[axis] = view.shape[axis];
  *span = (Span){view.buf, view.buf + view.len};
  PyBuffer_Release(&view);
  return rank;
}

/* An input has the batch, or none. In a whole call, some input must have it. */
static bool bind_inputs(Caller *self, PyObject *given, Span *spans) {
  bool has_batch = !self->batch.count || !self->reset;
  for EACH(array, self->inputs) {
    int64_t shape[MOST_AXES], rank = inspect(self, array, PyDict_GetItem(given, array->name), 0, shape, spans);
    int64_t first = rank - array->axes - !!array->components;
    if (first < 0 || (array->components && shape[rank - 1] != array->components)) return false;
    if (first && (first != self->batch.count || memcmp(shape, self->batch.at, 8 * first))) return false;
    has_batch |= first > 0;
    ArrayArgument *own = argument(self, array);
    own->data = spans++->start;
    own->stride = product(shape, first) > 1 ? product(shape + first, array->axes) : 0;
    for (int64_t axis = 0; axis < array->axes; axis++) own->shape[axis] = shape[first + axis];
  }
  return has_batch;
}

static bool read_number(PyObject *object, bool is_float, double largest, double *value) {
  PyObject *type = object ? type_of(object) : NULL;
  if (type != &PyLong_Type && !(type && is_float && PyType_IsSubtype(type, &PyFloat_Type))) return false;
  *value = PyFloat_AsDouble(object);
  return !PyErr_Occurred() && __builtin_fabs(*value) <= largest;
}

/* `others` is the number of the remaining keywords that are understood. */
static bool bind_numbers(Caller *self, PyObject *given, int64_t others) {
  double samples = 0;
  if (self->generates && !read_number(PyDict_GetItem(given, self->samples_name), false, 0x1p52, &samples)) return false;
  self->args->samples = samples;
  for EACH(param, self->params) {
    bool is_given = read_number(PyDict_GetItem(given, param->name), param->is_float, param->largest, &param->value);
    if (param->is_required && !is_given) return false;
    ((const double **)self->args)[param->word] = is_given ? &param->value : NULL;
    others += is_given;
  }
  return samples >= 0 && others + self->generates == PyDict_Size(given);
}

/* As `new_array` in `arguments.py`. */
static PyObject *on_a_cache_line(Caller *self, PyObject *shape, PyObject *dtype, int64_t bytes) {
  PyObject *memory = PyObject_CallFunction(self->empty, "lO", bytes + CACHE_LINE, self->uint8), *result = NULL;
  Py_buffer view;
  if (memory && !PyObject_GetBuffer(memory, &view, 0)) {
    result = PyObject_CallFunction(self->ndarray, "OOOl", shape, dtype, memory, -(intptr_t)view.buf & (CACHE_LINE - 1));
    PyBuffer_Release(&view);
  }
  Py_DecRef(memory);
  return result;
}

static PyObject *new_output(Caller *self, const Array *array, const int64_t *shape, int64_t rank) {
  PyObject *tuple = PyTuple_New(rank);
  if (!tuple) return NULL;
  double bytes = array->item_bytes;
  for (int64_t axis = 0; axis < rank; axis++) {
    PyTuple_SetItem(tuple, axis, PyLong_FromLong(shape[axis]));
    bytes *= max(shape[axis], 1);
  }
  PyObject *result = PyErr_Occurred() || bytes > 0x1p52 ? NULL
                     : bytes < self->large_bytes ? PyObject_CallFunction(self->empty, "OO", tuple, array->dtype)
                                                 : on_a_cache_line(self, tuple, array->dtype, array->item_bytes * product(shape, rank));
  Py_DecRef(tuple);
  return result;
}

/* Enters the caller's array in `outputs`, or else a new one. `taken` spans come before its own. */
static bool bind_output(Caller *self, const Array *array, PyObject *callers, PyObject *outputs, Span *spans, int64_t taken) {
  ArrayArgument *own = argument(self, array);
  int64_t wanted[self->batch.count + array->axes + 1], shape[MOST_AXES], rank = 0;
  for EACH(extent, self->batch) wanted[rank++] = *extent;
  for (int64_t axis = 0; axis < array->axes; axis++) wanted[rank++] = own->shape[axis];
  if (array->components) wanted[rank++] = array->components;
  if (rank > MOST_AXES) return false;
  PyObject *object = callers ? Py_NewRef(callers) : new_output(self, array, wanted, rank);
  Span *span = spans + taken;
  bool fits = inspect(self, array, object, PyBUF_WRITABLE, shape, span) == rank && !memcmp(shape, wanted, 8 * rank) &&
              !PyDict_SetItem(outputs, array->name, object);
  Py_DecRef(object);
  if (!fits) return false;
  for (Span *other = spans; other != span; other++)
    if (other->start < span->end && span->start < other->end) return false;
  own->data = span->start;
  own->stride = product(own->shape, array->axes);
  return true;
}

static bool bind(Caller *self, PyObject *given, PyObject *outputs) {
  Span spans[self->inputs.count + self->outputs.count];
  PyObject *out = PyDict_GetItem(given, self->out_name);
  int64_t taken = self->inputs.count, used = 0;
  if (out && type_of(out) != &PyDict_Type) return false;
  if (!bind_inputs(self, given, spans) || !bind_numbers(self, given, taken + !!out)) return false;
  if (self->reset) self->reset(self->handle);
  if (self->measure(self->handle, self->args, self->reset != NULL)) return false;
  for EACH(array, self->outputs) {
    PyObject *callers = out ? PyDict_GetItem(out, array->name) : NULL;
    used += callers != NULL;
    if (!bind_output(self, array, callers, outputs, spans, taken++)) return false;
  }
  return !out || used == PyDict_Size(out);
}

/* Gives the outputs; or the status of a run that failed; or None, having changed nothing. */
static PyObject *call(PyObject *address, PyObject *given) {
  Caller *self = PyLong_AsVoidPtr(address);
  PyObject *outputs = PyDict_New();
  if (!outputs) return NULL;
  if (!bind(self, given, outputs)) {
    Py_DecRef(outputs);
    /* The general path meets an error again, and words it better. Ctrl-C would be lost. */
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) return NULL;
    PyErr_Clear();
    return Py_NewRef(&_Py_NoneStruct);
  }
  void *thread = PyEval_SaveThread();
  int status = self->run(self->handle, self->args);
  PyEval_RestoreThread(thread);
  if (self->reserved) self->reserved_bytes = self->reserved(self->handle);
  if (!status) return outputs;
  Py_DecRef(outputs);
  return PyLong_FromLong(status);
}

/* A function of the keywords, which Python calls far faster than any of ctypes. */
__attribute__((visibility("default"))) PyObject *kairo_function_of(PyObject *address_of_caller) {
  static PyMethodDef method = {"call", call, METH_O, NULL};
  return PyCFunction_NewEx(&method, address_of_caller, NULL);
}
