/* What is taken from Python's stable ABI of 3.11. No object's layout is assumed, so one file serves every version. */
#pragma once

#include <stdint.h>

typedef struct PyObject PyObject;
typedef struct {
  char *buf;
  PyObject *obj;
  int64_t len, itemsize;
  int readonly, ndim;
  char *format;
  int64_t *shape, *strides, *suboffsets;
  void *internal;
} Py_buffer;
typedef struct {
  const char *name;
  PyObject *(*function)(PyObject *self, PyObject *argument);
  int flags;
  const char *doc;
} PyMethodDef;

enum { PyBUF_WRITABLE = 0x01, PyBUF_C_CONTIGUOUS = 0x38, METH_O = 0x08, Py_EQ = 2 };

#pragma GCC visibility push(default)
extern PyObject _Py_NoneStruct, PyDict_Type, PyFloat_Type, PyLong_Type, *PyExc_Exception;

PyObject *Py_NewRef(PyObject *object);
void Py_DecRef(PyObject *object);
PyObject *PyObject_Type(PyObject *object);
int PyType_IsSubtype(PyObject *type, PyObject *base);
PyObject *PyObject_GetAttr(PyObject *object, PyObject *name);
int PyObject_RichCompareBool(PyObject *a, PyObject *b, int comparison);
PyObject *PyObject_CallFunction(PyObject *function, const char *format, ...);
int PyObject_GetBuffer(PyObject *object, Py_buffer *view, int flags);
void PyBuffer_Release(Py_buffer *view);
PyObject *PyCFunction_NewEx(PyMethodDef *method, PyObject *self, PyObject *module);

PyObject *PyDict_New(void);
int64_t PyDict_Size(PyObject *dict);
PyObject *PyDict_GetItem(PyObject *dict, PyObject *key);
int PyDict_SetItem(PyObject *dict, PyObject *key, PyObject *value);
PyObject *PyTuple_New(int64_t length);
int PyTuple_SetItem(PyObject *tuple, int64_t position, PyObject *item);
PyObject *PyLong_FromLong(long number);
void *PyLong_AsVoidPtr(PyObject *number);
double PyFloat_AsDouble(PyObject *number);

PyObject *PyErr_Occurred(void);
int PyErr_ExceptionMatches(PyObject *type);
void PyErr_Clear(void);
void *PyEval_SaveThread(void);
void PyEval_RestoreThread(void *state);
#pragma GCC visibility pop
