// Calls a user's function, whatever its parameters are. The compiler checks the call against the definition.
#ifdef _WIN32
__declspec(dllexport)
#else
__attribute__((visibility("default")))
#endif
void kernsmith_call(void *const *kernsmith_arguments) { KERNSMITH_CALL; }
