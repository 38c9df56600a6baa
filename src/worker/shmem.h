#ifndef PGD_WORKER_SHMEM_H
#define PGD_WORKER_SHMEM_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "storage/latch.h"
#include "storage/lwlock.h"
#include "storage/spin.h"

#include "util/guc.h"

#define PGD_NEVER DT_NOEND

/* A process that is wanted: a database's worker, or with a job, its scanner. */
typedef struct PgdWorkerKey
{
	Oid database;
	int64 job;
} PgdWorkerKey;

/* A refresh that druid_wait has asked for. */
typedef struct PgdRefresh
{
	Oid database;
	int contract;
} PgdRefresh;

typedef struct PgdSlot
{
	PgdWorkerKey what; /* the slot is free if its database is invalid */
	pid_t pid;		   /* 0 until the process has attached */
	Latch *latch;
	bool woken;		 /* since it last looked for work */
	bool leave;		 /* others are waiting for a process */
	TimestampTz due; /* when it next has work; 0 after an abnormal exit */
} PgdSlot;

/* A process that is cancelled if it blocks another; see lock_yield.c. */
typedef struct PgdReaderSlot
{
	pid_t pid;
	struct PGPROC *proc;
	bool ends_transaction; /* a cancel ends its top transaction */
	bool cancelled;
} PgdReaderSlot;

typedef struct PgdEviction
{
	pid_t pid;
	Oid database;
} PgdEviction;

/* A login that the server refused. */
typedef struct PgdRefusal
{
	TimestampTz at;
	int sqlerrcode;
	NameData role;	  /* empty unless it had been authenticated */
	char reason[256]; /* the client chose some of these bytes */
} PgdRefusal;

typedef struct PgdShmem
{
	LWLock *lock; /* for all up to logins_lock */
	Latch *launcher;
	pid_t launcher_pid;
	bool is_refresh; /* the launcher is polling the readers' locks */
	bool overflow;	 /* a request was lost: visit every database */
	int nrequests;
	PgdWorkerKey requests[128];
	uint32 nrefreshes;
	PgdRefresh refreshes[128]; /* the latest, in a ring */
	PgdSlot slots[2 * PGD_MAX_WORKERS];
	PgdEviction evictions[32];
	PgdReaderSlot readers[512];

	slock_t logins_lock; /* taken while a FATAL is reported */
	uint32 nrefusals;
	PgdRefusal refusals[32]; /* the latest, in a ring */
	TimestampTz read_at[64]; /* by the hash of the role that read */
	uint64 proven[64];		 /* hashes of logins that have worked */
} PgdShmem;

/* NULL without shared_preload_libraries. */
extern PgdShmem *pgd_shmem;

extern void pgd_shmem_install(void);
extern void pgd_shmem_require(void);
extern void pgd_shmem_wake(Oid database, int64 job);
extern void pgd_shmem_ask_refresh(int contract);
extern List *pgd_shmem_take_refreshes(void);
extern List *pgd_shmem_scans(Oid database);
extern PgdSlot *pgd_shmem_slot(Oid database, int64 job);
extern bool pgd_shmem_has_process(Oid database, int64 job);
extern long pgd_shmem_ms_until(TimestampTz time);
extern bool pgd_shmem_evicted(Oid database);
extern void pgd_shmem_evict(Oid database);
extern void pgd_shmem_readmit(int code, Datum arg);

#endif
