def validate_every_task_has_an_owner(nodes_bag, node_id, node_type, node_data):
    if node_type == "task" and node_id.startswith("energy/") and not node_data.get("owner"):
        raise ValueError(f"{node_id} has no owner")
