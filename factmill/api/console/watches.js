export const addWatch = async () => {};
export const watches = () => [];
