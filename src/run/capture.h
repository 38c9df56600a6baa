#ifndef PGD_CAPTURE_H
#define PGD_CAPTURE_H

extern void pgd_capture_install(void);

#endif
