/* Looks for GPUs in /sys, and at their driver's files in /dev. Tests put both under ROCKE_SYSTEM_ROOT. */
#include "core/device/hardware.h"

#include "core/base/files.h"

#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

/* PCI base classes. AMD's Instinct cards are accelerators. */
enum { CLASS_DISPLAY = 0x03, CLASS_ACCELERATOR = 0x12 };

/* The caller frees the result with globfree. */
static glob_t find_files(const char *pattern) {
    const char *root = secure_getenv("ROCKE_SYSTEM_ROOT");
    char path[PATH_MAX];
    glob_t found = {0};
    if (rk_path(path, NULL, "%s%s", root ? root : "", pattern))
        glob(path, 0, NULL, &found);
    return found;
}

/* -1 if it cannot be read. */
static long read_attribute(const char *device, const char *name) {
    char path[PATH_MAX];
    struct rk_text text = {0};
    bool is_read = rk_path(path, NULL, "%s/%s", device, name) && rk_file_read(path, 1 << 16, &text, NULL);
    long value = is_read ? strtol(rk_text_string(&text), NULL, 16) : -1;
    rk_text_free(&text);
    return value;
}

/* Appends where a GPU shows: its PCI address or, in a sandbox that hides the bus, its driver's file. */
static bool find_gpu(const struct rk_gpu_vendor *vendor, struct rk_text *place) {
    glob_t devices = find_files("/sys/bus/pci/devices/*"), files = find_files(vendor->driver_files[0]);
    for (size_t index = 0; index < devices.gl_pathc && !place->length; index++) {
        const char *device = devices.gl_pathv[index];
        long class = read_attribute(device, "vendor") == vendor->pci_vendor ? read_attribute(device, "class") >> 16 : 0;
        if (class == CLASS_DISPLAY || class == CLASS_ACCELERATOR)
            rk_text_printf(place, "PCI %s", strrchr(device, '/') + 1);
    }
    if (!place->length && files.gl_pathc)
        rk_text_printf(place, "%s", vendor->driver_files[0]);
    globfree(&devices);
    globfree(&files);
    return place->length;
}

/* An empty list, or one that starts with a negative number, is how users ask a runtime for no GPU. */
static bool is_hidden(const struct rk_gpu_vendor *vendor) {
    for (const char *const *name = vendor->visibility_variables; *name; name++) {
        const char *list = getenv(*name);
        if (list)
            return !*list || *list == '-';
    }
    return false;
}

/* One of the files that match is enough, since a container may be given only some of the GPUs. */
static bool check_driver_file(const char *pattern, struct rk_text *causes) {
    glob_t files = find_files(pattern);
    int cause = ENOENT;
    for (size_t index = 0; index < files.gl_pathc && cause; index++)
        cause = access(files.gl_pathv[index], R_OK | W_OK) == 0 ? 0 : errno;
    globfree(&files);
    if (cause == ENOENT)
        rk_text_printf(causes, "%s is missing (load the GPU's driver, or give the container that device), and ",
                       pattern);
    else if (cause)
        rk_text_printf(causes, "this user may not open %s (%s; %s), and ", pattern, strerror(cause),
                       cause == EACCES ? "join the group that owns it" : "the job or container was not given the GPU");
    return !cause;
}

void rk_hardware_diagnose(const struct rk_gpu_vendor *vendor, rocke_error *problem) {
    struct rk_text place = {0}, causes = {0};
    if (is_hidden(vendor)) {
        problem->status = ROCKE_UNAVAILABLE;
        return;
    }
    if (!find_gpu(vendor, &place))
        return;
    for (const char *const *file = vendor->driver_files; *file && check_driver_file(*file, &causes);)
        file++;
    for (const char *const *name = vendor->visibility_variables; *name; name++)
        if (getenv(*name))
            rk_text_printf(&causes, "%s is '%.64s', and ", *name, getenv(*name));
    rk_error_set(problem, ROCKE_DEVICE_FAULT, "this machine has an %s GPU (%s), but %s%s", vendor->maker, place.data,
                 rk_text_string(&causes), problem->message);
    rk_text_free(&place);
    rk_text_free(&causes);
}
