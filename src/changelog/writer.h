#ifndef PGD_CHANGELOG_WRITER_H
#define PGD_CHANGELOG_WRITER_H

extern bool pgd_writer_has_written(int contract);
extern void pgd_writer_install(void);

#endif
