// Preloaded, this makes a chosen allocation of the package's compiled modules fail. For glibc.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void*, size_t);

// How many succeed before one fails. Negative once it has, or while none is to.
long allocations_left = -1;

static int fails(void* caller) {
    Dl_info place;
    if (allocations_left < 0 || !dladdr(caller, &place)) return 0;
    return strstr(place.dli_fname, "/fastai_fasttok/") && allocations_left-- == 0;
}

void* malloc(size_t size) { return fails(__builtin_return_address(0)) ? NULL : __libc_malloc(size); }

void* calloc(size_t count, size_t size) {
    return fails(__builtin_return_address(0)) ? NULL : __libc_calloc(count, size);
}

void* realloc(void* old, size_t size) {
    return fails(__builtin_return_address(0)) ? NULL : __libc_realloc(old, size);
}
