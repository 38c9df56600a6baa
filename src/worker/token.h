#ifndef PGD_WORKER_TOKEN_H
#define PGD_WORKER_TOKEN_H

extern char *pgd_token_issue(const char *role);
extern bool pgd_token_is_for(const char *text, const char *role);
extern void pgd_token_mask_session(void);
extern void pgd_token_mask_report(ErrorData *error);

#endif
