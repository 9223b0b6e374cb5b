/* All that cuda.bindings takes from libcuda.so.1 by name. Python supplies every function. */
void *(*resolve)(const char *name);

int cuGetProcAddress_v2(const char *name, void **function, int version, long flags, int *status) {
    *function = resolve(name);
    if (status) *status = !*function;
    return 0;
}
