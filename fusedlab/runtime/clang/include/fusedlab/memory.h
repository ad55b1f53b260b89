// Fences, the kinds of address, and loads and stores with a hint for the caches.
#pragma once

FUSEDLAB_BUILTIN void __threadfence_block() { asm volatile("membar.cta;" ::: "memory"); }
FUSEDLAB_BUILTIN void __threadfence() { asm volatile("membar.gl;" ::: "memory"); }
FUSEDLAB_BUILTIN void __threadfence_system() { asm volatile("membar.sys;" ::: "memory"); }

// `number` is the one by which LLVM knows the address space.
#define FUSEDLAB_SPACE(space, number)                                           \
  FUSEDLAB_BUILTIN size_t __cvta_generic_to_##space(const void* pointer) {      \
    return (size_t)(const __attribute__((address_space(number))) void*)pointer; \
  }                                                                             \
  FUSEDLAB_BUILTIN void* __cvta_##space##_to_generic(size_t address) {          \
    return (void*)(__attribute__((address_space(number))) void*)address;        \
  }
FUSEDLAB_SPACE(global, 1)
FUSEDLAB_SPACE(shared, 3)
FUSEDLAB_SPACE(constant, 4)
FUSEDLAB_SPACE(local, 5)
#undef FUSEDLAB_SPACE

FUSEDLAB_BUILTIN unsigned __isGlobal(const void* pointer) { return __nvvm_isspacep_global(pointer); }
FUSEDLAB_BUILTIN unsigned __isShared(const void* pointer) { return __nvvm_isspacep_shared(pointer); }
FUSEDLAB_BUILTIN unsigned __isConstant(const void* pointer) { return __nvvm_isspacep_const(pointer); }
FUSEDLAB_BUILTIN unsigned __isLocal(const void* pointer) { return __nvvm_isspacep_local(pointer); }

// The simulator has no caches, so the hints are dropped.
template <class T> FUSEDLAB_BUILTIN T __ldg(const T* address) { return *address; }
template <class T> FUSEDLAB_BUILTIN T __ldca(const T* address) { return *address; }
template <class T> FUSEDLAB_BUILTIN T __ldcg(const T* address) { return *address; }
template <class T> FUSEDLAB_BUILTIN T __ldcs(const T* address) { return *address; }
template <class T> FUSEDLAB_BUILTIN T __ldlu(const T* address) { return *address; }
template <class T, class Value> FUSEDLAB_BUILTIN void __stwb(T* address, Value value) { *address = value; }
template <class T, class Value> FUSEDLAB_BUILTIN void __stcg(T* address, Value value) { *address = value; }
template <class T, class Value> FUSEDLAB_BUILTIN void __stcs(T* address, Value value) { *address = value; }
template <class T, class Value> FUSEDLAB_BUILTIN void __stwt(T* address, Value value) { *address = value; }
