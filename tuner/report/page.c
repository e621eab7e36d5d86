/* The page around the charts: its style, each device's headline figures, and the table of all shapes. */
#include "tuner/report/charts.h"
#include "tuner/report/plot.h"
#include "tuner/text/markup.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_TABLE_ROWS = 5000 };

static const char style[] =
    ":root{color-scheme:light dark;--page:#f4f5f7;--card:#fff;--ink:#171b24;--soft:#5b6474;--rule:#e3e6ec;\n"
    " --ours:#3560d6;--peer:#0b8570;--default:#b36200;--muted:#8f99ab;--bad:#cf2f43}\n"
    "@media(prefers-color-scheme:dark){:root{--page:#0f1218;--card:#191d26;--ink:#e9ecf2;--soft:#9ba5b6;\n"
    " --rule:#2b313e;--ours:#7c9dff;--peer:#3cc9ad;--default:#f0a94a;--muted:#6b7588;--bad:#ff7483}}\n"
    "*{box-sizing:border-box}\n"
    "body{margin:0 auto;max-width:1320px;padding:28px clamp(12px,3vw,32px);background:var(--page);color:var(--ink);\n"
    " font:15px/1.45 system-ui,sans-serif;font-variant-numeric:tabular-nums;overflow-wrap:anywhere}\n"
    "h1{margin:0;font-size:13px;letter-spacing:.08em;text-transform:uppercase;color:var(--ours)}\n"
    "h2{margin:4px 0 0;font-size:clamp(22px,4vw,30px);line-height:1.2;letter-spacing:-.01em}\n"
    "h3{margin:0;font-size:16px}\n"
    "p{margin:2px 0 10px;color:var(--soft);font-size:13px}\n"
    "article+article{margin-top:48px}\n"
    ".tiles,.cards,.multiples{display:grid;gap:14px;margin-top:14px}\n"
    ".tiles{grid-template-columns:repeat(auto-fit,minmax(140px,1fr))}\n"
    ".cards{grid-template-columns:repeat(auto-fit,minmax(min(100%,480px),1fr))}\n"
    ".multiples{grid-template-columns:repeat(auto-fill,minmax(min(100%,250px),1fr));margin-top:4px}\n"
    ".tile,.card{min-width:0;padding:16px 18px;background:var(--card);border:1px solid "
    "var(--rule);border-radius:12px}\n"
    ".tile{color:var(--soft);font-size:13px}.tile b{display:block;font-size:26px;line-height:1.25}\n"
    ".wide{grid-column:1/-1}.columns{columns:2 420px;column-gap:40px}\n"
    ".ink{color:var(--ink)}.ours,.faint{color:var(--ours)}.peer{color:var(--peer)}.default{color:var(--default)}\n"
    ".muted{color:var(--muted)}.bad{color:var(--bad)}.faint{opacity:.28}\n"
    ".key{display:inline-block;margin:0 14px 8px 0;color:var(--soft);font-size:12px}\n"
    ".key i{display:inline-block;width:9px;height:9px;margin-right:6px;border-radius:3px;background:currentColor}\n"
    ".shares p{margin-bottom:35px}\n"
    ".line{display:grid;grid-template-columns:minmax(0,1fr) minmax(0,1fr) auto;gap:0 10px;align-items:center;\n"
    " padding:2px 0;break-inside:avoid}\n"
    ".name{font:12px/1.4 ui-monospace,monospace}small{color:var(--soft);font:11px system-ui,sans-serif}\n"
    ".value{min-width:52px;font-size:12px;text-align:right;white-space:nowrap}\n"
    ".value b{display:inline-block;width:48px;font-weight:600}\n"
    "@media(max-width:560px){.line{grid-template-columns:minmax(0,1fr) auto}.line .name{grid-column:1/-1}\n"
    " .shares p{margin-bottom:10px}.tile,.card{padding:12px}}\n"
    "summary{margin:8px 0;color:var(--soft);font-size:13px;cursor:pointer}\n"
    "figure{margin:0}.plot{padding:28px 14px 40px 44px}svg{display:block;overflow:visible}\n"
    "text{fill:var(--soft);font-size:11px;text-anchor:middle}.end{text-anchor:end}.start{text-anchor:start}\n"
    "rect{fill:currentColor}circle{fill:currentColor;stroke:var(--card);stroke-width:1}\n"
    ".grid{stroke:var(--rule)}.even{stroke:var(--soft)}\n"
    "polyline{fill:none;stroke:currentColor;stroke-width:2;stroke-linejoin:round;vector-effect:non-scaling-stroke}\n"
    "polyline.faint{stroke-width:1.2}polyline.ours{stroke-width:3}\n"
    ".scroll{max-height:640px;overflow:auto}table{width:100%;border-collapse:collapse;font-size:12px}\n"
    "th,td{padding:5px 9px;border-bottom:1px solid var(--rule);text-align:right;white-space:nowrap}\n"
    "th{position:sticky;top:0;background:var(--card);color:var(--soft);font-weight:600}\n"
    "tr>:first-child,tr>:last-child{text-align:left}\n";

bool rk_card_open(struct rk_text *page, const char *kind, const char *title, const char *about, const char *absence) {
    rk_text_printf(page, "<section class=\"card %s\"><h3>%s</h3><p>%s</p>\n", kind, title, absence ? absence : about);
    if (absence)
        rk_card_close(page);
    return !absence;
}

void rk_card_close(struct rk_text *page) {
    rk_text_printf(page, "</section>\n");
}

void rk_card_key(struct rk_text *page, const char *kind, const char *text) {
    rk_text_printf(page, "<span class=\"key\"><i class=\"%s\"></i>", kind);
    rk_append_xml(page, text);
    rk_text_printf(page, "</span>");
}

double rk_device_total_us(const struct rk_report_device *device) {
    double total = 0;
    for (size_t index = 0; index < device->rows.count; index++)
        total += device->rows.items[index].calls * device->rows.items[index].time_us;
    return total;
}

static void write_speed_up_tile(struct rk_text *page, const struct rk_report_device *device, bool peer) {
    double sum = 0;
    int count = 0, ahead = 0;
    for (size_t index = 0; index < device->rows.count; index++) {
        double ratio = peer ? device->rows.items[index].over_peer : device->rows.items[index].over_default;
        sum += ratio > 0 ? log(ratio) : 0;
        count += ratio > 0;
        ahead += ratio > 1;
    }
    if (count)
        rk_text_printf(
            page, "<div class=\"tile\"><b class=\"%s\">%.2f&times;</b>over %s, geometric mean; ahead on %d of %d</div>",
            peer ? "peer" : "default", exp(sum / count), peer ? "the vendor" : "the default", ahead, count);
}

/* All other figures are of our own kernels. */
static void write_served_tile(struct rk_text *page, const struct rk_report_device *device) {
    double sum = 0;
    int count = 0, vendor_rows = 0;
    for (const struct rk_report_row *row = device->rows.items; row < device->rows.items + device->rows.count; row++) {
        if (row->over_peer <= 0)
            continue;
        sum += log(row->over_peer * (row->vendor_gain > 0 ? row->vendor_gain : 1));
        count++;
        vendor_rows += row->vendor_gain > 0;
    }
    if (vendor_rows)
        rk_text_printf(page,
                       "<div class=\"tile\"><b class=\"peer\">%.2f&times;</b>over the vendor as served, with its own "
                       "solutions on %d of %d</div>",
                       exp(sum / count), vendor_rows, count);
}

static void write_tiles(struct rk_text *page, const struct rk_report_device *device) {
    size_t wrong = 0;
    for (size_t index = 0; index < device->rows.count; index++)
        wrong += device->rows.items[index].wrong;
    rk_text_printf(page, "<div class=\"tiles\">");
    if (wrong)
        rk_text_printf(page, "<div class=\"tile\"><b class=\"bad\">%zu wrong</b>see the table of shapes</div>", wrong);
    write_speed_up_tile(page, device, true);
    write_served_tile(page, device);
    write_speed_up_tile(page, device, false);
    double total = rk_device_total_us(device);
    rk_text_printf(page, "<div class=\"tile\"><b class=\"ink\">");
    rk_append_figure(page, total >= 1e6 ? total / 1e6 : total >= 1e3 ? total / 1e3 : total);
    rk_text_printf(page, " %s</b>for all calls of %zu shape%s</div>",
                   total >= 1e6   ? "s"
                   : total >= 1e3 ? "ms"
                                  : "&micro;s",
                   device->rows.count, device->rows.count == 1 ? "" : "s");
    if (device->timed)
        rk_text_printf(page, "<div class=\"tile\"><b class=\"ink\">%" PRId64 "</b>candidates checked and timed</div>",
                       device->timed);
    rk_text_printf(page, "</div>\n");
}

static void write_table_row(struct rk_text *page, const struct rk_report_row *row) {
    rk_text_printf(page, "<tr%s><td class=\"name\">", row->wrong ? " class=\"bad\"" : "");
    rk_append_xml(page, row->name);
    rk_text_printf(page, "<td>");
    rk_append_xml(page, row->label);
    rk_text_printf(page, "<td>%.0f", row->calls);
    double rate = row->time_us > 0 ? 1 / row->time_us : 0;
    const double figures[] = {row->time_us, 1e-6 * row->flops * rate, 1e-3 * row->bytes * rate, row->over_peer,
                              row->over_default};
    for (size_t index = 0; index < sizeof figures / sizeof *figures; index++) {
        rk_text_printf(page, figures[index] > 0 ? "<td>" : "<td>&ndash;");
        if (figures[index] > 0)
            rk_append_figure(page, figures[index]);
    }
    rk_text_printf(page, "<td>%s<td class=\"name\">", row->benched ? "bench" : "tune");
    rk_append_xml(page, row->choice);
    if (row->vendor_gain > 0)
        rk_text_printf(page, " (the vendor's library serves it, at %.2f&times; this speed)", row->vendor_gain);
    rk_text_printf(page, "\n");
}

static void write_table(struct rk_text *page, const struct rk_report_device *device) {
    rk_card_open(page, "shapes wide", "Shapes", "Wrong results first, then by share of the time.", NULL);
    rk_text_printf(
        page, "<div class=\"scroll\" tabindex=\"0\"><table><tr><th>problem<th>class<th>calls<th>&micro;s<th>TFLOP/s"
              "<th>GB/s<th>over vendor<th>over default<th>timed by<th>kernel\n");
    size_t written = 0;
    for (int wrong = 1; wrong >= 0; wrong--)
        for (size_t index = 0; index < device->rows.count && written < MOST_TABLE_ROWS; index++)
            if (device->rows.items[index].wrong == wrong) {
                write_table_row(page, &device->rows.items[index]);
                written++;
            }
    rk_text_printf(page, "</table></div>");
    if (written < device->rows.count)
        rk_text_printf(page, "<p>%zu more are left out.</p>", device->rows.count - written);
    rk_card_close(page);
}

static int compare_rows(const void *left, const void *right) {
    const struct rk_report_row *a = left, *b = right;
    double first = a->calls * a->time_us, second = b->calls * b->time_us;
    return first != second ? (first < second) - (first > second) : strcmp(a->name, b->name);
}

static int compare_reasons(const void *left, const void *right) {
    const struct rk_report_reason *a = left, *b = right;
    if (a->failed != b->failed)
        return b->failed - a->failed;
    return a->count != b->count ? (a->count < b->count) - (a->count > b->count) : strcmp(a->name, b->name);
}

static void write_heading(struct rk_text *page, const struct rk_report_device *device) {
    rk_text_printf(page, "<h2>");
    rk_append_xml(page, *device->name ? device->name : device->arch);
    rk_text_printf(page, "</h2><p>");
    rk_append_xml(page, device->arch);
    rk_text_printf(page, ", %d units%s", device->units, *device->versions ? " &middot; " : "");
    rk_append_xml(page, device->versions);
    if (*device->disturbed) {
        rk_text_printf(page, "</p><p class=\"bad\">Disturbed: ");
        rk_append_xml(page, device->disturbed);
    }
    rk_text_printf(page, "</p>\n");
}

static void write_device(struct rk_text *page, struct rk_report_device *device) {
    if (device->rows.count)
        qsort(device->rows.items, device->rows.count, sizeof *device->rows.items, compare_rows);
    if (device->reasons.count)
        qsort(device->reasons.items, device->reasons.count, sizeof *device->reasons.items, compare_reasons);
    rk_text_printf(page, "<article>");
    write_heading(page, device);
    write_tiles(page, device);
    rk_text_printf(page, "<div class=\"cards\">\n");
    rk_chart_shares(page, device);
    rk_chart_speed_ups(page, device);
    rk_chart_roofline(page, device);
    if (device->model) {
        rk_chart_search(page, device);
        rk_chart_splits(page, device);
        rk_chart_reasons(page, device);
    }
    write_table(page, device);
    rk_text_printf(page, "</div></article>\n");
}

void rk_report_write(struct rk_report *report, struct rk_text *page) {
    rk_text_printf(
        page,
        "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
        "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n"
        "<title>rocke-tune report</title>\n<style>\n%s</style></head>\n<body><h1>rocke-tune report</h1>\n",
        style);
    for (size_t index = 0; index < report->devices.count; index++)
        write_device(page, &report->devices.items[index]);
    rk_text_printf(page, "</body></html>\n");
}
