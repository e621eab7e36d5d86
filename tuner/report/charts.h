/* The report's charts. Each appends one card, for a device whose rows have the largest share of the time first. */
#pragma once

#include "tuner/report/report.h"

void rk_chart_shares(struct rk_text *page, const struct rk_report_device *device);
void rk_chart_speed_ups(struct rk_text *page, const struct rk_report_device *device);
void rk_chart_reasons(struct rk_text *page, const struct rk_report_device *device);
void rk_chart_roofline(struct rk_text *page, const struct rk_report_device *device);
void rk_chart_search(struct rk_text *page, const struct rk_report_device *device);
void rk_chart_splits(struct rk_text *page, const struct rk_report_device *device);

/* Opens a card; `kind` is a further CSS class. If `absence` is not NULL it says that instead, closes the card, and
 * returns false. The texts are HTML. */
bool rk_card_open(struct rk_text *page, const char *kind, const char *title, const char *about, const char *absence);
void rk_card_close(struct rk_text *page);

/* A legend's entry, whose text is plain. */
void rk_card_key(struct rk_text *page, const char *kind, const char *text);

/* The sum of calls times time. */
double rk_device_total_us(const struct rk_report_device *device);
