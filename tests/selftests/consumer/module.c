// SPDX-License-Identifier: GPL-2.0
/*
 * Reading <debugfs>/hca_consumer/cases lists the cases. Writing
 * "CASE DEVICE PEER [NUMBER...]" to it runs one, and fails if the case does.
 */
#include "consumer.h"

#include <linux/debugfs.h>
#include <linux/module.h>

static const struct consumer_case *const suites[] = {
	posting_cases, blueflame_cases, registration_cases, limit_cases, lifecycle_cases, timing_cases,
	offload_cases, fault_cases, dead_card_cases, flush_race_cases, last_wqe_cases,
	qp_event_cases, command_cases, leak_cases, ring_cases, roce_cases, counted_cases,
};

/* Held while a case runs, so that its devices cannot go away. */
static DEFINE_MUTEX(devices_lock);
static DEFINE_XARRAY(devices);
static struct dentry *folder;
static atomic_t cue;

int wait_for_cue(const char *request)
{
	atomic_set(&cue, 0);
	pr_info("%s\n", request);
	CHECK(wait_for_count(&cue, 1));
	return 0;
}

static int add_device(struct ib_device *device)
{
	guard(mutex)(&devices_lock);
	return xa_insert(&devices, device->index, device, GFP_KERNEL);
}

static void remove_device(struct ib_device *device, void *data)
{
	guard(mutex)(&devices_lock);
	xa_erase(&devices, device->index);
	disown_leaks(device);
}

static struct ib_client client = {
	.name = KBUILD_MODNAME,
	.add = add_device,
	.remove = remove_device,
};

static struct ib_device *find_device(const char *name)
{
	struct ib_device *device;
	unsigned long index;

	xa_for_each(&devices, index, device)
		if (!strcmp(dev_name(&device->dev), name))
			return device;
	return NULL;
}

static const struct consumer_case *find_case(const char *name)
{
	for (int i = 0; i < ARRAY_SIZE(suites); i++)
		for (const struct consumer_case *test = suites[i]; test->name; test++)
			if (!strcmp(test->name, name))
				return test;
	return NULL;
}

static int run_case(const char *line)
{
	char name[64], local[32], remote[32];
	const struct consumer_case *test;
	struct rig rig = {};
	int error;

	if (sscanf(line, "%63s %31s %31s %u %u %u", name, local, remote,
		   &rig.arguments[0], &rig.arguments[1], &rig.arguments[2]) < 3)
		return -EINVAL;
	test = find_case(name);
	if (!test)
		return -ENOENT;

	guard(mutex)(&devices_lock);
	if (!find_device(local) || !find_device(remote))
		return -ENODEV;
	error = open_endpoint(&rig.local, find_device(local)) ?:
		open_endpoint(&rig.remote, find_device(remote)) ?: test->run(&rig);
	close_endpoint(&rig.local);
	close_endpoint(&rig.remote);
	return error;
}

static ssize_t cases_write(struct file *file, const char __user *text, size_t size, loff_t *position)
{
	char *line __free(kfree) = memdup_user_nul(text, min(size, PAGE_SIZE));

	if (IS_ERR(line))
		return PTR_ERR(line);
	return run_case(line) ?: size;
}

static int cases_show(struct seq_file *file, void *data)
{
	for (int i = 0; i < ARRAY_SIZE(suites); i++)
		for (const struct consumer_case *test = suites[i]; test->name; test++)
			if (!test->scripted)
				seq_printf(file, "%s\n", test->name);
	return 0;
}
DEFINE_SHOW_STORE_ATTRIBUTE(cases);

static int __init consumer_init(void)
{
	int error = ib_register_client(&client);

	if (error)
		return error;
	folder = debugfs_create_dir(KBUILD_MODNAME, NULL);
	debugfs_create_file("cases", 0600, folder, NULL, &cases_fops);
	debugfs_create_file("page_table", 0400, folder, NULL, &page_table_operations);
	debugfs_create_file("leaks", 0600, folder, NULL, &leak_operations);
	debugfs_create_file("shutdown", 0200, folder, NULL, &shutdown_operations);
	debugfs_create_file("shared_line", 0200, folder, NULL, &shared_line_operations);
	add_net_queue_file(folder);
	debugfs_create_atomic_t("cue", 0200, folder, &cue);
	return 0;
}

static void __exit consumer_exit(void)
{
	debugfs_remove(folder);
	destroy_leaks();
	ib_unregister_client(&client);
}

module_init(consumer_init);
module_exit(consumer_exit);
MODULE_DESCRIPTION("Tests of an RDMA provider's kernel verbs");
MODULE_LICENSE("GPL");
