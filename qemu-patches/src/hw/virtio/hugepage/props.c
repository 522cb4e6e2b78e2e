/* SPDX-License-Identifier: GPL-2.0-or-later */
/* virtio-hugepage: properties, most of which can change while the VM runs */
#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qapi/qapi-types-virtio-hugepage.h"
#include "qapi/visitor.h"
#include "qemu/units.h"
#include "standard-headers/linux/virtio_hugepage.h"
#include "engine/linux/linux.h"
#include "props.h"
#include "state.h"

#define MAX_WEIGHT 10000

QEMU_BUILD_BUG_ON((int)VIRTIO_HUGEPAGE_MERGE_COLD != VHP_MERGE_COLD ||
                  (int)VIRTIO_HUGEPAGE_MERGE_ALL != VHP_MERGE_ALL ||
                  (int)VIRTIO_HUGEPAGE_MERGE_OFF != VHP_MERGE_OFF);
QEMU_BUILD_BUG_ON((int)VIRTIO_HUGEPAGE_PAGE_OUT_ALWAYS != VHP_PAGE_OUT_ALWAYS ||
                  (int)VIRTIO_HUGEPAGE_PAGE_OUT_OFF != VHP_PAGE_OUT_OFF);

static void settings_changed(VirtIOHugepage *vh)
{
    if (vh->carrier) {
        vhp_carrier_set_settings(vh->carrier, &vh->settings);
    }
}

static void get_weight(Object *obj, Visitor *v, const char *name, void *opaque,
                       Error **errp)
{
    visit_type_uint16(v, name, &VIRTIO_HUGEPAGE(obj)->settings.weight, errp);
}

static void set_weight(Object *obj, Visitor *v, const char *name, void *opaque,
                       Error **errp)
{
    VirtIOHugepage *vh = VIRTIO_HUGEPAGE(obj);
    int64_t weight;

    if (!visit_type_int64(v, name, &weight, NULL) || weight < 1 ||
        weight > MAX_WEIGHT) {
        error_setg(errp, "'weight' must be a number from 1 to %d", MAX_WEIGHT);
        return;
    }
    vh->settings.weight = weight;
    settings_changed(vh);
}

static void get_budget(Object *obj, Visitor *v, const char *name, void *opaque,
                       Error **errp)
{
    visit_type_size(v, name, &VIRTIO_HUGEPAGE(obj)->settings.budget, errp);
}

static void set_budget(Object *obj, Visitor *v, const char *name, void *opaque,
                       Error **errp)
{
    VirtIOHugepage *vh = VIRTIO_HUGEPAGE(obj);
    uint64_t frame_size = BIT_ULL(vhp_linux_frame_shift());
    uint64_t budget;

    if (!visit_type_size(v, name, &budget, NULL)) {
        error_setg(errp, "'budget' must be a size, such as 8G");
        return;
    }
    if (budget && budget < frame_size) {
        error_setg(errp,
                   "'budget' is in bytes, and must be 0 or at least one "
                   "huge page (%" PRIu64 "M)",
                   frame_size / MiB);
        return;
    }
    vh->settings.budget = budget;
    settings_changed(vh);
}

static bool get_promote(Object *obj, Error **errp)
{
    return VIRTIO_HUGEPAGE(obj)->settings.promote;
}

static void set_promote(Object *obj, bool promote, Error **errp)
{
    VIRTIO_HUGEPAGE(obj)->settings.promote = promote;
    settings_changed(VIRTIO_HUGEPAGE(obj));
}

static int get_merge(Object *obj, Error **errp)
{
    return VIRTIO_HUGEPAGE(obj)->settings.merge;
}

static void set_merge(Object *obj, int merge, Error **errp)
{
    VIRTIO_HUGEPAGE(obj)->settings.merge = merge;
    settings_changed(VIRTIO_HUGEPAGE(obj));
}

static int get_page_out(Object *obj, Error **errp)
{
    return VIRTIO_HUGEPAGE(obj)->settings.page_out;
}

static void set_page_out(Object *obj, int page_out, Error **errp)
{
    VIRTIO_HUGEPAGE(obj)->settings.page_out = page_out;
    settings_changed(VIRTIO_HUGEPAGE(obj));
}

static const Property fixed_properties[] = {
    /* series: link */
    DEFINE_PROP_CHR("chardev", VirtIOHugepage, chr),
    /* series: end */
    DEFINE_PROP_UINT16("virtio-id", VirtIOHugepage, virtio_id,
                       VIRTIO_ID_HUGEPAGE),
    DEFINE_PROP_UINT32("x-rate", VirtIOHugepage, settings.rate, 0),
    DEFINE_PROP_UINT32("x-gain", VirtIOHugepage, settings.gain_us_per_s, 0),
};

void virtio_hugepage_set_props(DeviceClass *dc)
{
    ObjectClass *oc = OBJECT_CLASS(dc);
    ObjectProperty *prop;

    device_class_set_props(dc, fixed_properties);

    prop = object_class_property_add(oc, "weight", "uint16", get_weight,
                                     set_weight, NULL, NULL);
    object_property_set_default_uint(prop, VIRTIO_HUGEPAGE_DEFAULT_WEIGHT);
    object_class_property_set_description(
        oc, "weight", "share of scarce host huge pages, 1 to 10000");

    prop = object_class_property_add(oc, "budget", "size", get_budget,
                                     set_budget, NULL, NULL);
    object_property_set_default_uint(prop, VHP_LINK_NONE);
    object_class_property_set_description(
        oc, "budget",
        "most memory in host huge pages; the default is no limit");

    prop =
        object_class_property_add_bool(oc, "promote", get_promote, set_promote);
    object_property_set_default_bool(prop, true);
    object_class_property_set_description(oc, "promote",
                                          "make host huge pages");

    prop = object_class_property_add_enum(oc, "merge", "VirtioHugepageMerge",
                                          &VirtioHugepageMerge_lookup,
                                          get_merge, set_merge);
    object_property_set_default_str(prop, "cold");
    object_class_property_set_description(
        oc, "merge", "what KSM may merge: cold, all or off");

    prop = object_class_property_add_enum(
        oc, "page-out", "VirtioHugepagePageOut", &VirtioHugepagePageOut_lookup,
        get_page_out, set_page_out);
    object_property_set_default_str(prop, "short");
    object_class_property_set_description(
        oc, "page-out", "when cold memory goes to swap: short, always or off");
}
